description: The grounded paper's Table 1 with T5-small, at a size for CPUs
extends: study/grounded-table-1
retriever:
  recipe: small/retriever
study:
  title: Full proof generation, with T5-small
  recipe: small/closed-book
