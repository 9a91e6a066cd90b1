description: XLM for one GPU, on disjoint halves of parallel text, or on unrelated texts (data.parallel=false)
extends: unmt/parallel
model:
  method: xlm
  width: 1024
  layers: 6
  shared_layers: 0
  unsupervised: {masked_share: 0.5, denoising_share: 0.02}
train:
  max_steps: 200000
  learning_rate: 1.0e-4
