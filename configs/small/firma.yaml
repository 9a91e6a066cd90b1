description: FIRMA from scratch on real pairs, at a size that one core trains and scores in minutes
family: firma
data:
  path: internlm/Lean-Workbook
model:
  name: scratch
  vocabulary: 2000
  window: 160
  width: 64
  dropout: 0.0 # training ends within the first epoch
  prompts: {system: null, formalize: "Lean: {source}", informalize: "English: {source}"}
  round_trip: cross_entropy
  decode_every: 20 # a step that decodes costs several others
train:
  max_steps: 200
  batch_size: 8
  micro_batch_size: null
  learning_rate: 5.0e-3
  validate_rows: 64
eval:
  batch_size: 256
  batch_tokens: 65536
  max_new_tokens: 64
