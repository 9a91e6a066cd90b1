"""Loading and learning tokenizers, without transformers."""
