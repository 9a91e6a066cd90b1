description: A search of FIRMA's four loss weights, on Qwen3-0.6B
extends: firma/qwen-0.6b
train:
  epochs: 1 # of the paper's 5
search:
  trials: 32
  rows: 1000
  space:
    model.weights: {simplex: [translation, round_trip, complexity, validity], least: 0.01}
