description: NMT on synthetic LaTeX to Mizar
extends: [corpus/latex-mizar, nmt/parallel]
eval:
  length_ratio: 1 # Mizar is the shorter side: 140 of 694,693 training targets pass this limit
