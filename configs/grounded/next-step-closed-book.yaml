description: Next-step suggestion, closed-book (Welleck et al. 2021, Table 3)
extends: grounded/closed-book
eval:
  task: next_step
  samples: 3 # beside the top beam: section 3
