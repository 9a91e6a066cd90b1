description: Fusion-in-Decoder on 20 retrieved references (Welleck et al. 2021, Table 1)
extends: grounded/fid-retrieved
model:
  references: 20
