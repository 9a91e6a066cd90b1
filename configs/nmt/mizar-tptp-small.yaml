description: NMT on Mizar to TPTP, at a size for CPUs
extends: [nmt/mizar-tptp, small/nmt]
model:
  vocabulary: 6000
  width: 128
train:
  max_steps: 3000
  batch_size: 32
