description: UNMT and XLM on ProofWiki to Mizar, at a size for CPUs
extends: study/mizar-table-8
study:
  title: ProofWiki to Mizar, small models
  published:
    note: >-
      Our models are far smaller than the paper's, and it does not list its 131 test statements, so the values are
      not comparable.
  variants:
    - name: Copy
      recipe: corpus/proofwiki-mizar
    - name: UNMT, topology
      recipe: unmt/proofwiki-mizar-topology-small
      published: {bleu: 4.03, perplexity: 11.57, exact: 0, edit_le1: 0, edit_le2: 0, edit_le3: 9.92}
    - name: UNMT, full
      recipe: unmt/proofwiki-mizar-small
      published: {bleu: 1.55, perplexity: 10.73, exact: 0, edit_le1: 0, edit_le2: 0, edit_le3: 2.29}
    - name: XLM, topology
      recipe: xlm/proofwiki-mizar-topology-small
      published: {bleu: 7.87, perplexity: 33.01, exact: 0, edit_le1: 0, edit_le2: 0.76, edit_le3: 6.11}
    - name: XLM, full
      recipe: xlm/proofwiki-mizar-small
      published: {bleu: 6.07, perplexity: 39.70, exact: 0, edit_le1: 0, edit_le2: 0, edit_le3: 2.29}
