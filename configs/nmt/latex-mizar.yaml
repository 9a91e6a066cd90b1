description: NMT on synthetic LaTeX to Mizar
extends: [corpus/latex-mizar, nmt/parallel]
