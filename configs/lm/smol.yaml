description: SmolLM2-135M-Instruct with LoRA on your own data, at a size that 2 cores can train
family: lm
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
