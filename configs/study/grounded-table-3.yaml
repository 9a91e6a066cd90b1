description: Next-step suggestion with no, retrieved and gold references (Welleck et al. 2021, Table 3)
retriever:
  recipe: grounded/retriever
eval:
  task: next_step
  samples: 3 # beside the top beam: section 3
study:
  title: Next-step suggestion
  recipe: grounded/closed-book
  control: Closed-book
  # The paper takes the best of the four suggestions.
  metrics: [sentence_bleu2@4, sentence_bleu@4, meteor@4, edit_rate@4, ref_precision@4, ref_recall@4, ref_f1@4]
  by: [cites]
  published:
    source: Welleck et al. 2021, Table 3
    note: >-
      The paper's figures are of BART-base on the ProofWiki part of NaturalProofs; another model or corpus is not
      comparable. Nor are precision, recall and F1 over all steps: most steps cite nothing, and here a suggestion
      that cites nothing then scores 100. The strata show the two kinds of step apart. The paper does not define
      Edit, which is taken as edit_rate.
  variants:
    - name: Closed-book
      set: {retriever.recipe: null}
      published:
        {sentence_bleu2@4: 12.34, sentence_bleu@4: 7.62, meteor@4: 14.42, edit_rate@4: 86.63,
         ref_precision@4: 6.02, ref_recall@4: 5.24, ref_f1@4: 5.32}
    - name: Retrieved refs (8)
      set: {model.references: 8}
      published:
        {sentence_bleu2@4: 11.83, sentence_bleu@4: 7.34, meteor@4: 14.46, edit_rate@4: 87.59,
         ref_precision@4: 6.29, ref_recall@4: 6.93, ref_f1@4: 6.22}
    - name: Gold refs (8)
      set: {retriever.recipe: null, model.references: 8}
      published:
        {sentence_bleu2@4: 13.01, sentence_bleu@4: 8.18, meteor@4: 15.46, edit_rate@4: 85.96,
         ref_precision@4: 14.70, ref_recall@4: 13.82, ref_f1@4: 13.62}
    - name: Gold refs (8), denoised
      set: {retriever.recipe: null, model.references: 8, model.denoise: true}
      published:
        {sentence_bleu2@4: 13.48, sentence_bleu@4: 8.45, meteor@4: 16.41, edit_rate@4: 85.77,
         ref_precision@4: 14.28, ref_recall@4: 13.43, ref_f1@4: 13.14}
