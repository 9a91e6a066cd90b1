description: UNMT on synthetic LaTeX to Mizar
extends: [corpus/latex-mizar, unmt/parallel]
