description: UNMT on ProofWiki to Mizar, topology, at a size for CPUs
extends: [corpus/proofwiki-mizar-topology, small/unmt]
