description: Fine-tune Qwen3-4B-Instruct with LoRA on your data, on one GPU or more
family: lm
model:
  name: Qwen/Qwen3-4B-Instruct-2507 # Apache-2.0, not gated, and it answers without reasoning first
train:
  batch_size: 32
  activation_checkpointing: true
eval:
  max_new_tokens: 2048
  batch_size: 256
  precision: auto
