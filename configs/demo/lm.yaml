description: A tiny language model on synthetic English and Lean; needs no download
family: lm
data:
  path: synthetic
  synthetic_rows: 2000
model:
  name: scratch
  vocabulary: 500
  width: 64
train:
  max_steps: 300
  learning_rate: 3.0e-3
  checkpoint_every: 50
eval:
  max_new_tokens: 64
