description: A search of FIRMA's curriculum, on Qwen3-0.6B
extends: firma/qwen-0.6b
train:
  epochs: 1 # of the paper's 5
  validate_every: 10 # so that patience can end a level
  validate_rows: 256
search:
  trials: 32
  rows: 1000
  rungs: 2 # an early rung would favour the trials that meet hard rows first
  reduction: 2
  space:
    model.curriculum.levels: {choice: [[1, 2, 3, 4], [1, 2, 4], [2, 3, 4], [1, 4], [2, 4], [3, 4], [4]]}
    model.thresholds.0: {range: [1, 3]} # the complexity at which level 2 begins
    model.thresholds.1: {range: [4, 7]}
    model.thresholds.2: {range: [8, 14]}
    model.curriculum.tolerance: {range: [0.0, 0.1]}
    model.curriculum.replay_share: {range: [0.0, 1.0]}
    train.patience: {range: [1, 5]}
