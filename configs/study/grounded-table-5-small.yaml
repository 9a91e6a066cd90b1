description: The grounded paper's Table 5 with T5-small, at a size for CPUs
extends: study/grounded-table-5
study:
  title: Intermediate denoising, with T5-small
  recipe: small/closed-book
