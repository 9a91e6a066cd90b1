"""Clipped n-gram matches for many rows and all orders, from one sort of integers.

Each position becomes a 64-bit key: its row, the next `order` symbols, and which text it is from. Sorted so, the
keys are also sorted by every shorter n-gram, so each lower order needs only a shift and a sum over neighbours.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

Counts = npt.NDArray[np.int64]

# Keeps the working arrays in the processor's cache.
CHUNK_SYMBOLS = 1 << 16


def lengths_of(texts: Sequence[str]) -> Counts:
    return np.fromiter(map(len, texts), np.int64, len(texts))


def ngram_totals(lengths: Counts, order: int) -> Counts:
    return np.asarray(np.maximum(lengths[:, None] - np.arange(order), 0))


def clipped_matches(sides: Sequence[Sequence[str]], order: int) -> Counts:
    """For each row and order, how many n-grams of `sides[0]` match, each at most as often as in one other side."""
    rows = len(sides[0])
    lengths = np.concatenate([lengths_of(side) for side in sides]) + 1
    if rows == 1 or lengths.sum() <= CHUNK_SYMBOLS:
        if (matches := _by_sorting(sides, lengths, order)) is not None:
            return matches
        if rows == 1:
            return _by_counting([side[0] for side in sides], order)
    halves = slice(rows // 2), slice(rows // 2, rows)
    return np.concatenate([clipped_matches([side[half] for side in sides], order) for half in halves])


def _by_sorting(sides: Sequence[Sequence[str]], lengths: Counts, order: int) -> Counts | None:
    """None if the keys need more than 63 bits. `lengths` count an end mark after each text."""
    rows = len(sides[0])
    joined = "".join("\0".join(side) + "\0" for side in sides) + "\0" * order
    codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)
    present = np.bincount(codes) > 0
    dense = np.cumsum(present) + 1  # 0 and 1 are the end marks
    bits, side_bits = int(dense[-1]).bit_length(), (len(sides) - 1).bit_length()
    if (rows - 1).bit_length() + order * bits + side_bits > 63:
        return None
    symbols = dense[codes]
    row_of_text, side_of_text = np.tile(np.arange(rows), len(sides)), np.repeat(np.arange(len(sides)), rows)
    # The prediction's end mark is its own, so an n-gram that runs past the end matches nothing.
    symbols[np.cumsum(lengths) - 1] = side_of_text > 0
    keys = np.repeat(row_of_text, lengths)
    for offset in range(order):
        keys <<= bits
        keys |= symbols[offset : offset + len(keys)]
    keys <<= side_bits
    keys |= np.repeat(side_of_text, lengths)
    keys.sort()
    # For each reference: how many more times the prediction has the n-gram than it does.
    side_of_key = keys & ((1 << side_bits) - 1)
    surplus = (side_of_key == 0).view(np.int8) - (side_of_key == np.arange(1, len(sides))[:, None]).view(np.int8)
    keys >>= side_bits
    matches = np.empty((rows, order), np.int64)
    for n in range(order, 0, -1):
        ends = np.flatnonzero(np.append(keys[1:] != keys[:-1], True))
        surplus = np.diff(np.cumsum(surplus, axis=1, dtype=np.int32).take(ends, axis=1), prepend=np.int32(0))
        keys = keys.take(ends)
        # The end marks give every row at least one key.
        starts = np.searchsorted(keys, np.arange(rows) << (n * bits))
        matches[:, n - 1] = lengths[:rows] - np.add.reduceat(np.maximum(surplus.min(axis=0), 0), starts)
        keys >>= bits
    return matches


def _by_counting(texts: Sequence[str], order: int) -> Counts:
    """One row with too many distinct symbols for a key."""
    matches = []
    for n in range(1, order + 1):
        written, *references = (Counter(text[i : i + n] for i in range(len(text) - n + 1)) for text in texts)
        allowed: Counter[str] = Counter()
        for reference in references:
            allowed |= reference
        matches.append((written & allowed).total())
    return np.array([matches])
