description: The grounded paper's Table 3 with T5-small, at a size for CPUs
extends: study/grounded-table-3
retriever:
  recipe: small/retriever
eval:
  limit: 100 # proofs, each of which has many steps
study:
  title: Next-step suggestion, with T5-small
  recipe: small/closed-book
