description: A tiny dense retriever on the synthetic corpus; needs no download
extends: demo/grounded
family: retriever
train:
  max_steps: 100
  validate_every: 50
  warmup_steps: 5
eval:
  metrics: [recall10, recall100, full10, full100]
