description: FIRMA on a large and on a compact model (FIRMA, Table 2)
eval:
  tokenizer: alnum # the paper's ROUGE
  round_trip: false # the table does not show it
study:
  title: FIRMA across model scales
  metrics: [informalize_sentence_bleu, formalize_sentence_bleu, informalize_rouge_l, formalize_rouge_l]
  by: []
  per_stratum: {column: level, size: 50}
  published:
    source: FIRMA (Fatima), Table 2
    scale: 100
    note: >-
      The paper's figures are of 100 Lean-Workbook samples that it does not list; ours are of all held-out pairs,
      with Lean cut down to its signature. Its ROUGE drops all symbols, as the alnum tokenizer does. It does not
      say how its BLEU cuts or smooths, so BLEU is only roughly comparable. It gives both models the same BLEU.
  variants:
    - name: Qwen2.5-Math-7B
      recipe: firma/qwen-7b
      published:
        {informalize_sentence_bleu: 0.167, formalize_sentence_bleu: 0.320,
         informalize_rouge_l: 0.344, formalize_rouge_l: 0.484}
    - name: Qwen3-0.6B
      recipe: firma/qwen-0.6b
      published: {informalize_sentence_bleu: 0.167, formalize_sentence_bleu: 0.320}
