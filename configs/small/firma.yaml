description: FIRMA from scratch on real pairs, at a size that one core trains and scores in minutes
family: firma
data:
  path: internlm/Lean-Workbook
model:
  name: scratch
  vocabulary: 2000
  window: 128 # longer pairs are left out of training, and still scored
  width: 64
  layers: 1
  dropout: 0.0 # training ends within the first epoch
  prompts: {system: null, formalize: "Lean: {source}", informalize: "English: {source}"}
  round_trip: cross_entropy
  decode_every: 25 # a step that decodes costs several others
train:
  max_steps: 700
  batch_size: 8
  learning_rate: 7.0e-3
  validate_rows: 64
  zero_stage: 0 # there is nothing to shard, and at this size ZeRO's bookkeeping shows
eval:
  batch_size: 256
  batch_tokens: 65536
  max_new_tokens: 64
