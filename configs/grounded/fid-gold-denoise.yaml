description: 8 gold references, after intermediate denoising (Welleck et al. 2021, Table 5)
extends: grounded/fid-gold
model:
  denoise: true
