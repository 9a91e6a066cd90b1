description: Fusion-in-Decoder on 8 retrieved references (Welleck et al. 2021, Table 1)
extends: grounded/fid-gold
retriever:
  recipe: grounded/retriever
