description: NMT, UNMT and XLM on synthetic LaTeX to Mizar (Wang et al. 2020, Table 7)
study:
  title: Synthetic LaTeX to Mizar
  control: Copy
  # The copy baseline has no perplexity. Leave it out with study.only, and perplexity can be added here.
  metrics: [bleu, exact, edit_le1, edit_le2, edit_le3]
  published:
    source: Wang et al. 2020, Table 7
    note: >-
      The paper's LaTeX comes from the translator of Formalized Mathematics, and ours from proofmill's own rules, so
      the values are not comparable.
  variants:
    - name: Copy
      recipe: corpus/latex-mizar
    - name: NMT
      recipe: nmt/latex-mizar
      published: {bleu: 70.9, perplexity: 1.58, exact: 65.2, edit_le1: 74.6, edit_le2: 81.5, edit_le3: 83.9}
    - name: UNMT
      recipe: unmt/latex-mizar
      published: {bleu: 27.14, perplexity: 3.00, exact: 26.8, edit_le1: 34.4, edit_le2: 41.8, edit_le3: 46.3}
    - name: XLM
      recipe: xlm/latex-mizar
      published: {bleu: 43.61, perplexity: 2.91, exact: 34.1, edit_le1: 38.5, edit_le2: 42.1, edit_le3: 45.9}
