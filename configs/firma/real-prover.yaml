description: REAL-Prover, prompted and not trained, on the rows of firma/qwen-7b
extends: firma/bfs-prover
model:
  name: FrenzyMath/REAL-Prover
