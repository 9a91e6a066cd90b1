description: A tiny LSTM on invented LaTeX and Mizar sentences; needs no download
family: translation
data:
  path: synthetic
  synthetic_rows: 6000
model:
  method: nmt
  width: 64
  dropout: 0.0 # so that the losses do not depend on the number of workers
train:
  max_steps: 400
  batch_size: 32
  learning_rate: 6.0e-3
  warmup_steps: 20
  schedule: linear
  validate_every: 100
  checkpoint_every: 50
eval:
  metrics: [bleu, perplexity, exact, edit_le1, edit_le2, edit_le3]
  batch_size: 64
  length_ratio: 2
