description: XLM on synthetic LaTeX to Mizar
extends: [corpus/latex-mizar, xlm/parallel]
