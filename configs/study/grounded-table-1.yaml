description: Whole proofs with no, retrieved and gold references (Welleck et al. 2021, Table 1)
retriever:
  recipe: grounded/retriever
study:
  title: Full proof generation
  recipe: grounded/closed-book
  control: Closed-book
  metrics: [sentence_bleu2, sentence_bleu, meteor, edit_rate, ref_precision, ref_recall, ref_f1]
  published:
    source: Welleck et al. 2021, Table 1
    note: >-
      The paper's figures are of BART-base on the ProofWiki part of NaturalProofs; another model or corpus is not
      comparable. It does not define Edit, which is taken as edit_rate, nor say how it cuts text into tokens. Its
      retriever was pretrained, and ours is trained here.
  variants:
    - name: Closed-book
      set: {retriever.recipe: null}
      published:
        {sentence_bleu2: 6.84, sentence_bleu: 3.75, meteor: 12.55, edit_rate: 94.02,
         ref_precision: 18.14, ref_recall: 9.63, ref_f1: 10.96}
    - name: Retrieved refs (8)
      set: {model.references: 8}
      published:
        {sentence_bleu2: 8.21, sentence_bleu: 4.37, meteor: 14.10, edit_rate: 94.49,
         ref_precision: 21.07, ref_recall: 13.04, ref_f1: 13.79}
    - name: Retrieved refs (20)
      set: {model.references: 20}
      published:
        {sentence_bleu2: 6.31, sentence_bleu: 3.58, meteor: 11.75, edit_rate: 93.38,
         ref_precision: 23.21, ref_recall: 11.98, ref_f1: 13.81}
    - name: Gold titles (20)
      set: {retriever.recipe: null, model.references: 20, model.titles_only: true}
      published:
        {sentence_bleu2: 9.46, sentence_bleu: 5.90, meteor: 15.99, edit_rate: 91.69,
         ref_precision: 56.73, ref_recall: 33.13, ref_f1: 38.65}
    - name: Gold refs (8)
      set: {retriever.recipe: null, model.references: 8}
      published:
        {sentence_bleu2: 8.19, sentence_bleu: 5.22, meteor: 14.89, edit_rate: 91.11,
         ref_precision: 61.40, ref_recall: 31.89, ref_f1: 39.05}
    - name: Gold refs (20)
      set: {retriever.recipe: null, model.references: 20}
      published:
        {sentence_bleu2: 9.54, sentence_bleu: 6.10, meteor: 15.93, edit_rate: 91.00,
         ref_precision: 63.54, ref_recall: 33.90, ref_f1: 41.00}
