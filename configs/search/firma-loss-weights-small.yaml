description: The search of FIRMA's loss weights, at a size for CPUs
extends: small/firma
search:
  trials: 16
  rows: 1000
  space:
    model.weights: {simplex: [translation, round_trip, complexity, validity], least: 0.01}
