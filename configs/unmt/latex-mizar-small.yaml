description: UNMT on synthetic LaTeX to Mizar, at a size for CPUs
extends: [corpus/latex-mizar, small/unmt]
