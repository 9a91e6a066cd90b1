"""The learning rate, as a function of the step alone, so that resuming cannot disturb it."""

import math


def rate_factor(kind: str, step: int, warmup: int, length: int) -> float:
    """The share of the peak rate at `step` (from 1) of a phase of `length` steps. The last step still learns."""
    if step <= warmup:
        return step / warmup
    elapsed = (step - warmup - 1) / (length - warmup)
    return {"constant": 1.0, "linear": 1 - elapsed, "cosine": (1 + math.cos(math.pi * elapsed)) / 2}[kind]
