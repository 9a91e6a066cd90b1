description: The titles of up to 20 gold references, in one sequence (Welleck et al. 2021, Table 1)
extends: grounded/fid-gold-20
model:
  titles_only: true
