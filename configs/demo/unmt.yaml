description: A tiny UNMT on the same sentences, of which it sees no pair; needs no download
extends: demo/nmt
model:
  method: unmt
  architecture: transformer
  heads: 4
  shared_layers: 1
  unsupervised: {denoising_share: 0.4, shuffle: 1}
train:
  max_steps: 600
  learning_rate: 3.0e-3
