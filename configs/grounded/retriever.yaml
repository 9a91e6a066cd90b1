description: A dense retriever of references, pairwise and then joint
family: retriever
model:
  name: sentence-transformers/all-mpnet-base-v2 # the size of the paper's BERT, and already trained to embed texts
train: # the paper gives no settings for its retriever, and these have not been tuned
  max_steps: 4000 # 12 epochs of ProofWiki in each phase
  batch_size: 64
  learning_rate: 5.0e-5
  warmup_steps: 100
  schedule: linear
  patience: 3
eval:
  batch_size: 64
  metrics: [recall10, recall100, full10, full100]
