description: NMT, UNMT and XLM on synthetic LaTeX to Mizar, at a size for CPUs
extends: study/mizar-table-7
study:
  title: Synthetic LaTeX to Mizar, small models
  published:
    note: >-
      Our models are far smaller than the paper's, and our LaTeX is written by other rules, so the values are not
      comparable.
  variants:
    - name: Copy
      recipe: corpus/latex-mizar
    - name: NMT
      recipe: nmt/latex-mizar-small
      published: {bleu: 70.9, perplexity: 1.58, exact: 65.2, edit_le1: 74.6, edit_le2: 81.5, edit_le3: 83.9}
    - name: UNMT
      recipe: unmt/latex-mizar-small
      published: {bleu: 27.14, perplexity: 3.00, exact: 26.8, edit_le1: 34.4, edit_le2: 41.8, edit_le3: 46.3}
    - name: XLM
      recipe: xlm/latex-mizar-small
      published: {bleu: 43.61, perplexity: 2.91, exact: 34.1, edit_le1: 38.5, edit_le2: 42.1, edit_le3: 45.9}
