"""Synthetic populations of two systems' predictions, scored once by the real metrics, for the calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluators.metrics.base import Indices, Statistics
from evaluators.scoring.measure import measure
from evaluators.scoring.options import Options

POPULATION_ROWS = 8000
MOST_IN_A_GROUP = 40


@dataclass(frozen=True)
class Kind:
    """Rows of a group share a source and each system's error rate, as the proofs of one theorem do."""

    group_size: int | None = 1
    """None for uneven ones: most have a row or two, and a few have dozens."""
    perfect: tuple[float, float] | None = None
    """For each system, the share of groups that it gets right. In the others it errs at `error_rate`."""
    error_rate: float = 1.0
    length_spread: float = 0.6
    """The standard deviation of the logarithm of a text's length."""


def _text(words: Indices) -> str:
    return "\n".join(f"[[page {word}]]" if word % 9 == 0 else f"w{word}" for word in words.tolist())


def draw_rows(kind: Kind, size: int, rng: np.random.Generator) -> list[list[dict[str, Any]]]:
    """Whole groups, until each of the two systems has at least `size` rows."""
    systems: list[list[dict[str, Any]]] = [[], []]
    while (first := len(systems[0])) < size:
        rates = rng.beta(0.6, 2.4) * rng.uniform(0.2, 1.8, 2)
        if kind.perfect:
            rates = np.where(rng.random(2) < kind.perfect, 0, kind.error_rate)
        for _ in range(kind.group_size or min(MOST_IN_A_GROUP, 1 + int(rng.lognormal(0.5, 1)))):
            words = rng.zipf(1.3, 4 + int(rng.lognormal(2.6, kind.length_spread))) % 1000
            for rows, rate in zip(systems, rates, strict=True):
                is_wrong = rng.random(len(words)) < rate
                written = np.where(is_wrong, rng.integers(1000, size=len(words)), words)
                texts = {
                    "prediction": _text(written[rng.random(len(words)) > rate / 4]),
                    "reference": _text(words),
                }
                loss = {"nll": len(words) + 4 * int(is_wrong.sum()), "target_tokens": len(words)}
                rows.append({"source": f"theorem {first}", **texts, **loss})
    return systems


class Population:
    def __init__(self, kind: Kind, metrics: Sequence[str], rng: np.random.Generator, size: int) -> None:
        measured = measure(list(zip("ab", draw_rows(kind, size, rng), strict=True)), Options(metrics=metrics))
        self.statistics: Statistics = measured.statistics
        # The groups are those that scoring finds, with no flag.
        _, self._starts, self._sizes = np.unique(measured.rows.units, return_index=True, return_counts=True)

    def draw(self, groups: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
        """The rows of so many groups, and the number of each one's group."""
        drawn = rng.integers(len(self._sizes), size=groups)
        rows = np.concatenate([self._starts[group] + np.arange(self._sizes[group]) for group in drawn])
        return rows, np.repeat(np.arange(groups), self._sizes[drawn])
