description: A dense retriever that 2 cores can train
extends: grounded/retriever
model:
  name: sentence-transformers/all-MiniLM-L6-v2
  theorem_tokens: 64
  page_tokens: 48
  dropout: 0.0 # on a CPU it costs a third of the time
  pairwise_share: 0.4
train:
  max_steps: 420 # one epoch of ProofWiki pairwise, and one and a half joint
  learning_rate: 1.0e-4
  warmup_steps: 15
