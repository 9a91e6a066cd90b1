description: XLM on ProofWiki to Mizar
extends: [corpus/proofwiki-mizar, xlm/parallel]
