description: UNMT on ProofWiki to Mizar, topology
extends: [corpus/proofwiki-mizar-topology, unmt/parallel]
