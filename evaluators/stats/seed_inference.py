"""Intervals and tests that count the variation between seeds, as well as that between rows.

The variance of a mean over seeds has two parts: the rows', which all seeds share, and the seeds' own. Each is
weighed by the t quantile of its own degrees of freedom, by Banerjee's rule. One quantile for their sum, by
Satterthwaite, rejects twice too often with 2 seeds, since two that happen to agree then pass for no variation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from evaluators.metrics.base import Indices, Matrix, Statistics
from evaluators.results import Estimate, Interval, Pair
from evaluators.stats.inference import TESTS, Sample, defined
from evaluators.stats.intervals import TIE

SEED_TEST = "seeds"
LEVEL = 0.05
# Two-sided, for the quantile that is exceeded one time in five.
POWER_LEVEL = 0.4
LEAST_P = 1e-12
# Beyond it, as with the perplexity of a run that diverged, a variance would overflow.
LARGEST_SCORE = 1e100
# More only serve the randomization test. Each run's score in each of these is held in memory.
MOST_BOOTSTRAPS = 10_000


def _student(freedom: int, level: float) -> float:
    return -float(special.stdtrit(freedom, level / 2))


@dataclass(frozen=True)
class Spread:
    """The variances of a mean over seeds."""

    rows: float
    """Between samples of rows, with these seeds."""
    row_freedom: int
    overlap: float
    """The part of it in which the seeds differ row by row. The seeds' scores hold it too."""
    seeds: Sequence[tuple[float, int]]
    """Between sets of seeds, on these rows, with its degrees of freedom: one, or one for each side."""

    def _squared_reach(self, level: float, of_rows: float) -> float:
        shared = max(0.0, of_rows - _student(self.row_freedom, level) ** 2 * self.overlap)
        of_seeds = sum(_student(freedom, level) ** 2 * variance for variance, freedom in self.seeds)
        return max(of_rows, shared + of_seeds)

    def reach(self, level: float) -> float:
        """How far from the truth the mean lies, with a chance of `level` at most."""
        return math.sqrt(self._squared_reach(level, _student(self.row_freedom, level) ** 2 * self.rows))

    def p_value(self, difference: float) -> float:
        if abs(difference) <= TIE:
            return 1.0
        if self.reach(LEAST_P) <= abs(difference):
            return LEAST_P
        root = optimize.brentq(lambda log: self.reach(math.exp(log)) - abs(difference), math.log(LEAST_P), 0)
        return math.exp(root)

    def widened(self, value: float, of_rows: Interval, bounds: tuple[float, float]) -> Interval:
        """Each arm of the rows' interval grows by itself, so that a skewed one stays so."""
        low, high = of_rows["low"], of_rows["high"]
        if low is None or high is None:
            return {"low": None, "high": None}
        below, above = (math.sqrt(self._squared_reach(LEVEL, (end - value) ** 2)) for end in (low, high))
        return {"low": min(low, max(bounds[0], value - below)), "high": max(high, min(bounds[1], value + above))}


class SeededSample(Sample):
    """A sample whose systems are variants. Each has one run or several, and the mean of their scores.

    What `Sample` knows of a variant are its statistics averaged over seeds, row by row.
    """

    def __init__(
        self,
        runs_of: Sequence[Sequence[int]],
        statistics: Statistics,
        rows: Indices,
        unit_of_row: Indices,
        resamples: int,
        seed: int,
        **others: Any,
    ) -> None:
        """`statistics` are those of the runs, and `runs_of` says which are each variant's, seed by seed."""
        averaged = {
            name: np.stack([found[list(runs)].mean(axis=0) for runs in runs_of])
            for name, found in statistics.items()
        }
        super().__init__(averaged, rows, unit_of_row, resamples, seed, **others)
        self._scores: dict[tuple[str, int], Matrix] = {}
        """For a metric and a variant, a line for each seed: its score on these rows, then on each resample."""
        for variant, runs in enumerate(runs_of):
            own = {name: found[list(runs)] for name, found in statistics.items()}
            sample = Sample(own, rows, unit_of_row, min(resamples, MOST_BOOTSTRAPS), seed, metrics=self._metrics)
            for name in statistics:
                scores = np.stack(
                    [np.append(sample.value(name, run), sample.resampled(name, run)) for run in range(len(runs))]
                )
                self._scores[name, variant] = np.where(scores < LARGEST_SCORE, scores, np.nan)

    def value(self, metric: str, system: int) -> float:
        return float(self._scores[metric, system][:, 0].mean())

    def resampled(self, metric: str, system: int) -> Matrix:
        return np.asarray(self._scores[metric, system][:, 1:].mean(axis=0))

    def _spread(self, *terms: Matrix) -> Spread | None:
        """Of the sum of the terms' means over seeds. None if none has several seeds, or a score is missing."""
        varied = [term for term in terms if len(term) > 1]
        total = np.sum([term.mean(axis=0) for term in terms], axis=0)
        if not varied or not math.isfinite(total[0]):
            return None
        seeds = [(float(term[:, 0].var(ddof=1)) / len(term), len(term) - 1) for term in varied]
        usable = 1 + np.flatnonzero(np.isfinite(total[1:]))
        if self.units < 2 or len(usable) < 2:
            return Spread(0, 1, 0, seeds)
        unbiased = self.units / (self.units - 1)
        overlap = sum(
            float((term - term.mean(axis=0))[:, usable].var(axis=1, ddof=1).mean()) / (len(term) - 1)
            for term in varied
        )
        rows = float(total[usable].var(ddof=1))
        return Spread(unbiased * rows, self.units - 1, unbiased * overlap, seeds)

    def estimate(self, metric: str, system: int) -> Estimate:
        found, scores = super().estimate(metric, system), self._scores[metric, system]
        found |= {"seeds": list(map(defined, scores[:, 0])), "seed_sd": None}
        if spread := self._spread(scores):
            interval = spread.widened(self.value(metric, system), found, self._metrics[metric].bounds)
            found |= {"low": interval["low"], "high": interval["high"], "seed_sd": float(scores[:, 0].std(ddof=1))}
        return found

    def pair(self, names: Sequence[str], metric: str, a: int, b: int) -> Pair:
        pair = super().pair(names, metric, a, b)
        difference, of_rows = pair["difference"], pair["p"]["randomization"]
        ours, theirs = self._scores[metric, a], self._scores[metric, b]
        # Differences seed by seed are independent, however much a seed's two runs have in common.
        paired = len(ours) == len(theirs) > 1
        spread = self._spread(ours - theirs) if paired else self._spread(ours, -theirs)
        pair |= {"paired_seeds": paired, "rows_only": {"low": pair["low"], "high": pair["high"], "p": pair["p"]}}
        if not spread or difference is None or of_rows is None:
            return pair | {"p": pair["p"] | {SEED_TEST: of_rows}}
        detectable = spread.reach(LEVEL) + spread.reach(POWER_LEVEL)
        return {
            **pair,
            **spread.widened(difference, pair, self._metrics[metric].difference_bounds),
            "p": dict.fromkeys(TESTS) | {SEED_TEST: max(of_rows, spread.p_value(difference))},
            "detectable": detectable if detectable > TIE and pair["low"] is not None else None,
            "rows_needed": None,  # no number of rows makes up for seeds
        }
