description: Fusion-in-Decoder on up to 20 gold references (Welleck et al. 2021, Table 1)
extends: grounded/fid-gold
model:
  references: 20
