description: A tiny Fusion-in-Decoder on a synthetic corpus; needs no download
family: grounded
data:
  path: synthetic
  synthetic_rows: 6000 # 600 of them for testing
model:
  name: scratch
  vocabulary: 600 # enough for each word of the corpus to be a token
  width: 64
  layers: 2
  heads: 4
  dropout: 0.0 # so that the losses do not depend on the number of workers
train:
  max_steps: 500
  batch_size: 32
  learning_rate: 2.0e-3
  warmup_steps: 30
  schedule: linear
  validate_every: 100
  checkpoint_every: 50
eval:
  batch_size: 64
  max_new_tokens: 64
