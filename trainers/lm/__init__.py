"""Any causal or encoder-decoder language model, fine-tuned on prompts and answers, conversations or plain text."""

from trainers.lm.family import Lm

__all__ = ["Lm"]
