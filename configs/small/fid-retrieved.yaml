description: The T5-small of small/closed-book with 8 references from small/retriever
extends: small/fid-gold
retriever:
  recipe: small/retriever
