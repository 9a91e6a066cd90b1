description: UNMT and XLM on ProofWiki to Mizar (Wang et al. 2020, Table 8)
study:
  title: ProofWiki to Mizar
  control: Copy
  # The copy baseline has no perplexity. Leave it out with study.only, and perplexity can be added here.
  metrics: [bleu, exact, edit_le1, edit_le2, edit_le3]
  published:
    source: Wang et al. 2020, Table 8
    note: >-
      The paper does not list its 131 test statements or its topology articles, so ours differ, and the values are
      only roughly comparable.
  variants:
    - name: Copy
      recipe: corpus/proofwiki-mizar
    - name: UNMT, topology
      recipe: unmt/proofwiki-mizar-topology
      published: {bleu: 4.03, perplexity: 11.57, exact: 0, edit_le1: 0, edit_le2: 0, edit_le3: 9.92}
    - name: UNMT, full
      recipe: unmt/proofwiki-mizar
      published: {bleu: 1.55, perplexity: 10.73, exact: 0, edit_le1: 0, edit_le2: 0, edit_le3: 2.29}
    - name: XLM, topology
      recipe: xlm/proofwiki-mizar-topology
      published: {bleu: 7.87, perplexity: 33.01, exact: 0, edit_le1: 0, edit_le2: 0.76, edit_le3: 6.11}
    - name: XLM, full
      recipe: xlm/proofwiki-mizar
      published: {bleu: 6.07, perplexity: 39.70, exact: 0, edit_le1: 0, edit_le2: 0, edit_le3: 2.29}
