description: XLM at a size for CPUs
extends: small/unmt
model:
  method: xlm
  unsupervised: {masked_share: 0.4, denoising_share: 0.15}
train:
  max_steps: 4500
