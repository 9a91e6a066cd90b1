description: BART writes a proof from the theorem alone (Welleck et al. 2021, Table 1)
family: grounded
model:
  name: facebook/bart-base # appendix B.3, as is each number in this section and the next
  references: 0
  passage_tokens: 200
  target_tokens: 500
train:
  max_steps: 500000
  batch_size: 16
  learning_rate: 2.0e-5
  clip_norm: 1.0
  validate_epochs: 2
  patience: 3 # 5 epochs, rounded up to whole validations
eval:
  beams: 20 # appendix B.4
  max_new_tokens: 500
  # The paper also has meteor, which its studies add. Its "Edit" is edit_rate.
  metrics: [perplexity, sentence_bleu2, sentence_bleu, edit_rate, ref_precision, ref_recall, ref_f1, ref_hallucinated]
