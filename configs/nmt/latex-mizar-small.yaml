description: NMT on synthetic LaTeX to Mizar, at a size for CPUs
extends: [corpus/latex-mizar, small/nmt]
