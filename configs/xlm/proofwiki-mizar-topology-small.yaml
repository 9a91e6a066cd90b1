description: XLM on ProofWiki to Mizar, topology, at a size for CPUs
extends: [corpus/proofwiki-mizar-topology, small/xlm]
