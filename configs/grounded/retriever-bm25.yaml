description: Retrieval by BM25; needs no training
extends: grounded/retriever
model:
  method: bm25
  name: scratch
