description: Perplexity and generation, with and without denoising (Welleck et al. 2021, Table 5)
study:
  title: Intermediate denoising
  recipe: grounded/closed-book
  metrics: [perplexity, sentence_bleu, ref_f1]
  published:
    source: Welleck et al. 2021, Table 5
    note: >-
      The paper's figures are of BART-base on the ProofWiki part of NaturalProofs; another model or corpus is not
      comparable. Perplexity is for each token, so it depends on the model's tokenizer too.
  variants:
    - name: Gold refs (8), denoised
      set: {model.references: 8, model.denoise: true}
      published: {perplexity: 1.884, sentence_bleu: 5.42, ref_f1: 36.59}
    - name: Closed-book, denoised
      set: {model.denoise: true}
      published: {perplexity: 1.940, sentence_bleu: 3.66, ref_f1: 8.98}
    - name: Gold refs (8)
      set: {model.references: 8}
      published: {perplexity: 2.024, sentence_bleu: 5.22, ref_f1: 39.05}
    - name: Closed-book
      published: {perplexity: 2.041, sentence_bleu: 3.75, ref_f1: 10.96}
