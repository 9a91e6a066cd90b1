description: FIRMA on Qwen3-0.6B, the paper's compact configuration
extends: firma/qwen-7b
model:
  name: Qwen/Qwen3-0.6B
  quantization: none # the paper names 4 bits for the 7B model only
