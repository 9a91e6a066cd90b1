description: FIRMA's Table 4 with SmolLM2-135M, trained and prompted, at a size for CPUs
extends: study/firma-table-3-small # the same runs: with that study's output, nothing is trained again
study:
  title: FIRMA against baselines, by complexity level, with SmolLM2-135M
  metrics: [overall, informalize_sentence_bleu, formalize_sentence_bleu]
  by: [level]
  published:
    source: FIRMA (Fatima), Tables 3 and 4
