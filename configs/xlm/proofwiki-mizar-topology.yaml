description: XLM on ProofWiki to Mizar, topology
extends: [corpus/proofwiki-mizar-topology, xlm/parallel]
