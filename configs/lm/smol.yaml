description: Fine-tune SmolLM2-135M-Instruct with LoRA on your data, at a size that 2 CPU cores can train
family: lm
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  target_steps: 200
train:
  batch_size: 8
  micro_batch_tokens: 1024 # larger passes are no faster on a CPU, and need several times the memory
  validate_rows: 64 # on a CPU, five validations of more would cost as much as an epoch
eval:
  max_new_tokens: 256
