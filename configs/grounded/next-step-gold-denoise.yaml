description: Next-step suggestion with 8 gold references and denoising (Welleck et al. 2021, Table 3)
extends: grounded/fid-gold-denoise
eval:
  task: next_step
  samples: 3 # beside the top beam: section 3
