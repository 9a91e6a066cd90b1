description: Fine-tune all weights of Qwen3-1.7B on your data, on one large GPU or more
extends: lm/lora
model:
  name: Qwen/Qwen3-1.7B # its weights, gradients and optimizer state take about 31 GB, which ZeRO shares out
  lora_rank: 0
