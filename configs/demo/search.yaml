description: A search of the tiny FIRMA's loss weights and curriculum, on synthetic pairs
extends: demo/firma
model:
  decode_every: 10
train:
  max_steps: 90
  validate_every: 10
  validate_rows: 32
eval:
  limit: 100
  round_trip: false
  samples: 0
search:
  trials: 10
  space:
    model.weights: {simplex: [translation, round_trip, complexity, validity], least: 0.02}
    model.curriculum.levels: {choice: [[1, 2, 3, 4], [2, 4], [4]]}
    model.curriculum.replay_share: {range: [0.25, 1.0]}
    train.patience: {range: [1, 3]}
