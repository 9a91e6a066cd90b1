"""Which examples make each global batch, and which worker takes which."""

import math
from collections.abc import Sequence

import numpy as np

from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices

# Lengths are sorted within this many batches: enough to leave little padding, few enough to keep epochs unlike.
BATCHES_PER_WINDOW = 50


class BatchOrder:
    """Batches of similar lengths, in an order set by the seed and the epoch. An epoch has each example once."""

    def __init__(self, lengths: Indices, batch_size: int, seed: Sequence[int]) -> None:
        self.lengths, self.batch_size, self.seed = lengths, batch_size, seed
        self.steps_per_epoch = math.ceil(len(lengths) / batch_size)
        self._epoch = -1
        self._batches: list[Indices] = []

    def batch(self, index: int) -> Indices:
        """The positions in the batch at `index`, counted from 0 across epochs, longest first."""
        epoch, within = divmod(index, self.steps_per_epoch)
        if epoch != self._epoch:
            rng = np.random.default_rng([*self.seed, epoch])
            windows = chunks(rng.permutation(len(self.lengths)), self.batch_size * BATCHES_PER_WINDOW)
            batches = [part for w in windows for part in chunks(longest_first(w, self.lengths), self.batch_size)]
            self._epoch, self._batches = epoch, [batches[i] for i in rng.permutation(len(batches))]
        return self._batches[within]


class TurnOrder:
    """Groups of rows that give a batch in turn. An epoch ends with the largest; the others go round sooner."""

    def __init__(self, groups: Indices, lengths: Indices, batch_size: int, seed: Sequence[int]) -> None:
        self._members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        self._orders = [BatchOrder(lengths[rows], batch_size, [*seed, n]) for n, rows in enumerate(self._members)]
        self.steps_per_epoch = len(self._orders) * max(order.steps_per_epoch for order in self._orders)

    def batch(self, index: int) -> Indices:
        own_index, group = divmod(index, len(self._orders))
        return self._members[group][self._orders[group].batch(own_index)]


def longest_first(positions: Indices, lengths: Indices) -> Indices:
    return positions[np.argsort(-lengths[positions], kind="stable")]


def chunks(positions: Indices, size: int) -> list[Indices]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def share_of(batch: Indices, rank: int, workers: int) -> Indices:
    """Rows come longest first. They are dealt there and back, so that no worker always gets the longer one."""
    laps, places = np.divmod(np.arange(len(batch)), workers)
    return batch.compress(np.where(laps % 2, workers - 1 - places, places) == rank)


def tokens_of(row: Row) -> int:
    return int(row["source_tokens"] + row["target_tokens"])


def load_of(rows: list[Row]) -> int:
    return sum(map(tokens_of, rows))


def fullest_pass(positions: Indices, lengths: Indices, most_rows: int, tokens: int) -> Indices:
    """Rows of like length that come nearest to `tokens` together. `positions` are longest first."""
    rising = lengths[positions[::-1]]
    ends = np.searchsorted(rising, tokens // np.arange(1, most_rows + 1), side="right")
    runs = (positions[::-1][max(end - rows, 0) : end] for rows, end in enumerate(ends, 1))
    return max(runs, key=lambda run: int(lengths[run].sum()))[::-1]


def micro_batches(rows: list[Row], size: int | None, tokens: int | None = None) -> list[list[Row]]:
    """In order, each of at most `size` rows and `tokens` tokens, or else of one row."""
    parts: list[list[Row]] = []
    load = 0
    for row in rows:
        if not parts or len(parts[-1]) == size or (tokens and load + tokens_of(row) > tokens):
            parts.append([])
            load = 0
        parts[-1].append(row)
        load += tokens_of(row)
    return parts
