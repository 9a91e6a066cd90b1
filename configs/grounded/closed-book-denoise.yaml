description: Closed-book, after intermediate denoising (Welleck et al. 2021, Table 5)
extends: grounded/closed-book
model:
  denoise: true
