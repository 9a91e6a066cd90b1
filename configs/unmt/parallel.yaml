description: UNMT for one GPU, on disjoint halves of parallel text, or on unrelated texts (data.parallel=false)
extends: nmt/parallel
model:
  method: unmt
  architecture: transformer
  width: 512
  layers: 4
  shared_layers: 3
  dropout: 0.1
train:
  batch_size: 64
  learning_rate: 3.0e-4
