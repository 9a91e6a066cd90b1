description: A tiny FIRMA on synthetic Lean and English; needs Lean and no download
family: firma
data:
  path: synthetic
  synthetic_rows: 2000 # 200 pairs of them for testing
model:
  name: scratch
  vocabulary: 500
  width: 64
  dropout: 0.0 # so that the losses do not depend on the number of workers
  prompts: {system: null, formalize: "Lean: {source}", informalize: "English: {source}"}
  decode_every: 5
  lean: {level: typecheck} # the corpus needs no Mathlib
train:
  max_steps: 500
  epochs: null
  batch_size: 16
  learning_rate: 3.0e-3
  validate_every: 50
  checkpoint_every: 50
eval:
  batch_size: 64
  max_new_tokens: 64
  lean: {level: typecheck}
  round_trip: true
  samples: 4
