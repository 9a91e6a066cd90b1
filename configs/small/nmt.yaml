description: NMT at a size for CPUs
extends: nmt/parallel
model:
  vocabulary: 4000
  width: 192
  dropout: 0.0 # it sees less than one epoch of a large corpus
  sentence_tokens: 128
train:
  max_steps: 3500
  batch_size: 64
  learning_rate: 4.0e-3
  warmup_steps: 100
  validate_every: 500
  validate_rows: 500
  checkpoint_every: 250
