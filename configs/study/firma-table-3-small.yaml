description: FIRMA's Table 3 with SmolLM2-135M, trained and prompted, at a size for CPUs
extends: study/firma-table-3
study:
  title: FIRMA against baselines, with SmolLM2-135M
  recipe: firma/smol
  published:
    note: >-
      The figures are of FIRMA on a model of 7 billion weights, trained for 5 epochs, so the values are not
      comparable. The paper's two provers are too large for a CPU, and our own base model stands in for them.
  variants:
    - name: FIRMA
      published:
        {informalize_sentence_bleu: 0.165, informalize_rouge_l: 0.325,
         formalize_sentence_bleu: 0.282, formalize_rouge_l: 0.446, overall: 0.304}
      published_strata:
        level=1: {overall: 0.354, informalize_sentence_bleu: 0.213, formalize_sentence_bleu: 0.335}
        level=2: {overall: 0.317, informalize_sentence_bleu: 0.164, formalize_sentence_bleu: 0.307}
        level=3: {overall: 0.338, informalize_sentence_bleu: 0.174, formalize_sentence_bleu: 0.332}
        level=4: {overall: 0.209, informalize_sentence_bleu: 0.109, formalize_sentence_bleu: 0.152}
    - name: Prompted, 4 shots
      set: {model.baseline: true, model.shots: 4}
    - name: Prompted, no shots
      set: {model.baseline: true}
