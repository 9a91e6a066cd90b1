family: tests.support.two_phase:TwoPhase
data:
  path: synthetic
model:
  vocabulary: 400
train:
  learning_rate: 0.02
  schedule: cosine
  weight_decay: 0.01
eval:
  metrics: [sentence_bleu]
