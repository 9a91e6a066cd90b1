description: Fusion-in-Decoder on up to 8 gold references (Welleck et al. 2021, Table 1)
extends: grounded/closed-book
model:
  references: 8
