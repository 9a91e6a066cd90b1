description: UNMT at a size for CPUs
extends: small/nmt
model:
  method: unmt
  architecture: transformer
  width: 128
  heads: 4
  shared_layers: 1
  sentence_tokens: 64
  unsupervised: {shuffle: 1, denoising_share: 0.3, embedding_rows: 100000, embedding_epochs: 2}
train:
  max_steps: 6000
  learning_rate: 2.0e-3
  validate_rows: 200
