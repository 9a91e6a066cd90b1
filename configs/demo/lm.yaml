description: A tiny language model from scratch on synthetic English and Lean, beside its baseline; needs no download
family: lm
data:
  path: synthetic
  synthetic_rows: 2000 # 200 pairs of them for testing
model:
  name: scratch
  vocabulary: 500
  width: 64
train:
  max_steps: 400
  patience: null # so that it takes every step that it is given
  checkpoint_every: 50
eval:
  max_new_tokens: 64
