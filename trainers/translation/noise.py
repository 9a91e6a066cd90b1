"""Spoilt sentences to learn from. A sentence's last token ends it, and stays as it is."""

import numpy as np

from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.translation.model import UNASKED, Pair
from trainers.translation.vocabulary import UNKNOWN_ID

MASKED_SHARE = 0.15
HIDDEN, REPLACED = 0.8, 0.1
"""Of the chosen tokens. The rest stay."""


def noisy(sentence: list[int], rng: np.random.Generator, shuffle: int, word_drop: float) -> list[int]:
    """One token at least is kept."""
    count = len(sentence) - 1
    order = np.argsort(np.arange(count) + rng.uniform(0, shuffle + 1, count))
    chances = rng.random(count)
    kept = order[chances >= min(word_drop, chances.max())]
    return [*np.array(sentence)[kept].tolist(), sentence[-1]]


def masked(sentence: list[int], rng: np.random.Generator, tokenizer: Tokenizer) -> Pair:
    tokens = np.array(sentence)
    chosen, fates = rng.random(len(tokens)) < MASKED_SHARE, rng.random(len(tokens))
    chosen[-1] = False
    any_token = rng.integers(UNKNOWN_ID, tokenizer.size, len(tokens))
    shown = np.select([fates < HIDDEN, fates < HIDDEN + REPLACED], [tokenizer.mask[0], any_token], tokens)
    return Pair(np.where(chosen, shown, tokens).tolist(), np.where(chosen, tokens, UNASKED).tolist())
