description: The feedback loop beside its control, at a size for CPUs
extends: study/mizar-table-9
study:
  title: The elaboration feedback loop, small models
  published:
    note: >-
      The figures are of the paper's third iteration, with a far larger model on another corpus, so the values are
      not comparable. Each run's rounds.html has its earlier rounds.
  variants:
    - name: Control
      recipe: nmt/feedback-small
      set: {model.feedback.add_pairs: false}
    - name: Feedback
      recipe: nmt/feedback-small
      published: {bleu: 88.7, perplexity: 1.14, exact: 2.00, edit_le1: 20.9, edit_le2: 38.7, edit_le3: 49.3}
