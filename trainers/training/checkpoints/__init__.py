"""Checkpoints that any worker count and ZeRO stage can resume from."""
