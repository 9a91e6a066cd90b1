"""One step: its batch, its micro-batches, and what is done when they do not fit."""
