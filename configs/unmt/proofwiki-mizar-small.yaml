description: UNMT on ProofWiki to Mizar, at a size for CPUs
extends: [corpus/proofwiki-mizar, small/unmt]
