description: FIRMA against two prompted provers, by complexity level (FIRMA, Table 4)
extends: study/firma-table-3 # the same runs: with that study's output, nothing is trained again
study:
  title: FIRMA against baselines, by complexity level
  metrics: [overall, informalize_sentence_bleu, formalize_sentence_bleu]
  by: [level]
  published:
    source: FIRMA (Fatima), Tables 3 and 4
