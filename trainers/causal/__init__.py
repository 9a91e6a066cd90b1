"""Decoder-only language models, for any family: LoRA, chat templates, packing and generation."""
