description: FIRMA on SmolLM2-135M-Instruct, at a size that 2 cores can train
family: firma
data:
  path: internlm/Lean-Workbook
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  window: 256
  width: 128
  dropout: 0.0 # training ends within the first epoch
  round_trip: cross_entropy
  decode_every: 10 # a step that decodes costs several others
train:
  max_steps: 120
  batch_size: 4
  micro_batch_size: 4
  learning_rate: 1.0e-3
  validate_rows: 16
eval:
  limit: 400
  batch_size: 100
  batch_tokens: 65536
  max_new_tokens: 128
