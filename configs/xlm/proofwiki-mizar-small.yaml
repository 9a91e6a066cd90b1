description: XLM on ProofWiki to Mizar, at a size for CPUs
extends: [corpus/proofwiki-mizar, small/xlm]
train: {max_steps: 600, batch_size: 32, validate_rows: 32}
