description: FIRMA's Table 2 with two tiny models from scratch, at a size for CPUs
extends: study/firma-table-2
study:
  title: FIRMA across model scales, from scratch
  recipe: small/firma
  published:
    note: >-
      The figures are of Qwen2.5-Math-7B, beside our larger model, and of Qwen3-0.6B, beside our smaller one. Ours
      are tiny and start from random weights, so the values are not comparable.
  variants:
    - name: Larger
      set: {model.width: 128}
      published:
        {informalize_sentence_bleu: 0.167, formalize_sentence_bleu: 0.320,
         informalize_rouge_l: 0.344, formalize_rouge_l: 0.484}
    - name: Smaller
      published: {informalize_sentence_bleu: 0.167, formalize_sentence_bleu: 0.320}
