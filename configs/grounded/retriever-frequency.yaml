description: The pages that training proofs cite most, for every theorem; needs no training
extends: grounded/retriever-bm25
model:
  method: frequency
