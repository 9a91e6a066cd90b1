description: A tiny XLM on the same sentences, of which it sees no pair; needs no download
extends: demo/unmt
model:
  method: xlm
  unsupervised: {masked_share: 0.25, denoising_share: 0.3}
train:
  max_steps: 800
