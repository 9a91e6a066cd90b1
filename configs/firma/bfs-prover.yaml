description: BFS-Prover-V1-7B, prompted and not trained, on the rows of firma/qwen-7b
extends: firma/qwen-7b
model:
  name: ByteDance-Seed/BFS-Prover-V1-7B
  baseline: true
  quantization: none
  shots: 4 # a prover was never taught this task; the paper does not give its prompts
eval:
  max_new_tokens: 1024 # room for a proof or for reasoning, which are stripped
