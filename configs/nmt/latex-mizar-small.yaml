description: NMT on synthetic LaTeX to Mizar, at a size for CPUs
extends: [corpus/latex-mizar, small/nmt]
eval:
  length_ratio: 1 # Mizar is the shorter side: few training targets pass this limit
