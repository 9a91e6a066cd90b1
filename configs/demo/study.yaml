description: Closed-book against gold references, over 3 seeds, on the synthetic corpus; needs no download
extends: demo/grounded
train:
  max_steps: 400
eval:
  limit: 300
study:
  title: What references do for a tiny proof writer
  seeds: [0, 1, 2]
  metrics: [perplexity, sentence_bleu, ref_f1]
  control: Closed-book
  variants:
    - name: Closed-book
      set: {model.references: 0}
    - name: Gold references
    - name: Gold references, constrained # it differs in eval.* alone, so it takes the models of the one above
      set: {eval.constrain: given}
