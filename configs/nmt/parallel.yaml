description: NMT at the paper's size, on parallel text (data.path, data.target_path) or a table
family: translation
model:
  method: nmt
train:
  max_steps: 50000
  batch_size: 128
  learning_rate: 5.0e-4
  warmup_steps: 1000
  schedule: linear
  validate_every: 2000
  validate_rows: 2000
  checkpoint_every: 2000
eval:
  metrics: [bleu, perplexity, exact, edit_le1, edit_le2, edit_le3]
  batch_size: 64
  length_ratio: 2
