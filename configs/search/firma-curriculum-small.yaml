description: The search of FIRMA's curriculum, at a size for CPUs
extends: small/firma
train:
  validate_every: 10 # so that patience can end a level
search:
  trials: 16
  rows: 1000
  rungs: 2 # an early rung would favour the trials that meet hard rows first
  reduction: 2
  space:
    model.curriculum.levels: {choice: [[1, 2, 3, 4], [2, 4], [3, 4], [4]]}
    model.curriculum.replay_share: {range: [0.0, 1.0]}
    train.patience: {range: [1, 5]}
