description: T5-small writes the start of a proof from the theorem alone, at a size that 2 cores can train
extends: grounded/closed-book
model:
  name: google-t5/t5-small
  passage_tokens: 64
  target_tokens: 96
  dropout: 0.0 # training ends within the first epoch
train:
  max_steps: 100
  batch_size: 8
  learning_rate: 1.0e-3
  warmup_steps: 10
  schedule: linear
eval:
  limit: 500
  beams: 4
  max_new_tokens: 96
