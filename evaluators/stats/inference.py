"""Intervals, paired tests and effect sizes, from the matrix of statistics alone."""

import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import special

from evaluators.metrics.base import Indices, Mask, Matrix, Metric, Statistics
from evaluators.metrics.registry import METRICS
from evaluators.results import Estimate, Interval, Pair
from evaluators.stats.intervals import TIE, Z_95, Evidence, Size
from evaluators.stats.resampling import bootstrap_sums, coin_toss_sums

# A true difference of this many standard errors is found at the 0.05 level four times in five.
DETECTABLE_ERRORS = Z_95 + float(special.ndtri(0.8))
# With fewer, even a system that wins every row cannot reach 0.05.
LEAST_ROWS = 6
MOST_ENUMERATED = 13
TESTS = ("t", "wilcoxon", "randomization", "bootstrap")
EFFECTS = ("cohen_d", "cohen_dz", "detectable", "rows_needed")

Couples = Sequence[tuple[int, int]]
"""The systems to compare: a, then b."""


def defined(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def all_couples(systems: int) -> Couples:
    return list(itertools.combinations(range(systems), 2))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    order = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted, highest = list(p_values), 0.0
    for rank, (p, index) in enumerate(order):
        adjusted[index] = highest = min(1.0, max(highest, (len(order) - rank) * p))
    return adjusted


def _share_as_extreme(resampled: Matrix, observed: float) -> float:
    """Ties count, so that identical systems get 1; and the data count as a resample, so that nothing gets 0."""
    as_extreme = ~(np.abs(resampled) < abs(observed) - TIE)
    return (int(as_extreme.sum()) + 1) / (len(resampled) + 1)


class Sample:
    """Rows of several systems, resampled together. A unit is a row, or a group of dependent rows."""

    def __init__(
        self,
        statistics: Statistics,
        rows: Indices,
        unit_of_row: Indices,
        resamples: int,
        seed: int,
        on_block: Callable[[int], None] = lambda resamples: None,
        counted: Mapping[str, Mask] | None = None,
        pair_of_row: Indices | None = None,
        metrics: Mapping[str, Metric] = METRICS,
    ) -> None:
        """A row that is not `counted` in a metric has zeros there. Every unit must have a row that is."""
        self._statistics, self._counted, self._pair_of_row = statistics, counted or {}, pair_of_row
        self._metrics, self._resampling = metrics, (resamples, seed, on_block)
        distinct, unit = np.unique(unit_of_row[rows], return_inverse=True)
        self.units = len(distinct)
        self._columns: dict[tuple[str, int], slice] = {}
        width = 0
        for metric, found in statistics.items():
            for system in range(len(found)):
                self._columns[metric, system] = slice(width, width := width + found.shape[2])
        self._matrix = np.empty((self.units, width))
        self._rows, sizes = rows[np.argsort(unit, kind="stable")], np.bincount(unit)
        for (metric, system), columns in self._columns.items():
            self._matrix[:, columns] = np.add.reduceat(
                statistics[metric][system, self._rows], np.cumsum(sizes) - sizes
            )
        self._totals = self._matrix.sum(axis=0)
        self._evidence: dict[tuple[str, int], Evidence] = {}

    @cached_property
    def _bootstrap(self) -> Matrix:
        return bootstrap_sums(self._matrix, *self._resampling)

    def _rows_of(self, metric: str) -> Indices:
        return self._rows[self._counted[metric][self._rows]] if metric in self._counted else self._rows

    def _observations(self, metric: str, a: int, b: int) -> Matrix:
        """Two systems' scores on each row that counts, or on each pair."""
        rows = self._rows_of(metric)
        scores: Matrix = self._statistics[metric][[[a], [b]], rows, 0]
        if self._pair_of_row is None or not self._metrics[metric].over_pairs:
            return scores
        _, pair, sizes = np.unique(self._pair_of_row[rows], return_inverse=True, return_counts=True)
        return np.stack([np.bincount(pair, side) / sizes for side in scores])

    def value(self, metric: str, system: int) -> float:
        return float(self._metrics[metric].score(self._totals[self._columns[metric, system]]))

    def resampled(self, metric: str, system: int) -> Matrix:
        """The score in each resample. Samples with the same units and seed draw the same ones."""
        return self._metrics[metric].score(self._bootstrap[:, self._columns[metric, system]])

    def evidence(self, metric: str, system: int) -> Evidence:
        if (metric, system) not in self._evidence:
            found, columns = self._metrics[metric], self._columns[metric, system]
            units, totals = self._matrix[:, columns], self._totals[columns]
            size = Size.of(units[:, found.weight])
            with np.errstate(over="ignore", invalid="ignore"):  # the perplexity of a run that diverged
                influence = (self.units - 1) * (found.score(totals) - found.score(totals - units))
            self._evidence[metric, system] = Evidence(
                self.value(metric, system),
                self.resampled(metric, system),
                influence,
                size,
                *found.moved_by(totals, size.unseen),
            )
        return self._evidence[metric, system]

    def estimate(self, metric: str, system: int) -> Estimate:
        evidence = self.evidence(metric, system)
        interval = evidence.interval(self._metrics[metric].bounds)
        how = None if interval["low"] is None else "bootstrap"
        found = Estimate(value=defined(evidence.value), low=interval["low"], high=interval["high"], interval=how)
        return found | {"n": len(self._rows_of(metric))} if metric in self._counted else found

    def difference_interval(self, metric: str, a: int, b: int) -> Interval:
        difference = self.evidence(metric, a).minus(self.evidence(metric, b))
        return difference.interval(self._metrics[metric].difference_bounds)

    @cached_property
    def _swapped(self) -> Matrix:
        return coin_toss_sums(self._matrix, *self._resampling)

    def pairs(self, names: Sequence[str]) -> list[Pair]:
        """Each couple in each metric, with no correction."""
        return [self.pair(names, metric, a, b) for a, b in all_couples(len(names)) for metric in self._statistics]

    def pair(self, names: Sequence[str], metric: str, a: int, b: int) -> Pair:
        score, of_a, of_b = self._metrics[metric].score, self._columns[metric, a], self._columns[metric, b]
        evidence = self.evidence(metric, a).minus(self.evidence(metric, b))
        difference, resampled = evidence.value, evidence.resampled
        p: dict[str, float | None] = dict.fromkeys(TESTS)
        effects: dict[str, float | None] = dict.fromkeys(EFFECTS)
        if math.isfinite(difference):
            moved = self._swapped[:, of_b] - self._swapped[:, of_a]
            shuffled = score(self._totals[of_a] + moved) - score(self._totals[of_b] - moved)
            unshuffled = float(score(self._totals[of_a]) - score(self._totals[of_b]))
            p["randomization"] = _share_as_extreme(shuffled, unshuffled)
        if math.isfinite(difference) and evidence.size.is_enough():
            widening = evidence.size.widening()
            p["bootstrap"] = _share_as_extreme((resampled - difference) * widening, difference)
            with np.errstate(over="ignore"):  # the perplexity of a run that diverged
                detectable = DETECTABLE_ERRORS * widening * float(np.nanstd(resampled))
            if TIE < detectable < math.inf:
                effects["detectable"] = detectable
                if abs(difference) > TIE:
                    needed = len(self._rows_of(metric)) * (detectable / difference) ** 2
                    effects["rows_needed"] = max(LEAST_ROWS, math.ceil(needed))
        # A few rows that happen to differ by the same amount tell nothing of the spread.
        is_chance = self.units < LEAST_ROWS and abs(difference) > TIE and not np.ptp(resampled) > TIE
        is_mean = self._metrics[metric].kind != "pooled"
        if is_mean and math.isfinite(difference) and self.units > 1 and not is_chance:
            p |= _classical_tests(self._matrix[:, of_a.start] - self._matrix[:, of_b.start])
            effects |= _effect_sizes(*self._observations(metric, a, b))
        named = {"a": names[a], "b": names[b], "metric": metric, "difference": defined(difference)}
        size = {"n": len(self._rows_of(metric))} if metric in self._counted else {}
        return cast(Pair, {**named, **self.difference_interval(metric, a, b), "p": p, **effects, **size})


class Samples:
    """A `Sample` for each set of units that count in some metric, so that the rest add nothing to its evidence."""

    def __init__(
        self,
        statistics: Statistics,
        counted: Mapping[str, Mask],
        rows: Indices,
        unit_of_row: Indices,
        on_block: Callable[[int], None],
        make: Callable[..., Sample],
    ) -> None:
        units = unit_of_row[rows]
        self.units = len(np.unique(units))
        sharing: dict[bytes, Statistics] = {}
        for name, found in statistics.items():
            kept = rows[np.isin(units, units[counted[name][rows]])] if name in counted else rows
            if len(kept):
                sharing.setdefault(kept.tobytes(), {})[name] = found
        self._sample_of: dict[str, Sample] = {}
        for key, shared in sharing.items():
            kept, progress = np.frombuffer(key, rows.dtype), lambda drawn: on_block(drawn // len(sharing))
            self._sample_of |= dict.fromkeys(shared, make(shared, kept, on_block=progress))

    def estimate(self, metric: str, system: int) -> Estimate:
        if metric not in self._sample_of:
            return {"value": None, "low": None, "high": None, "interval": None, "n": 0}
        return self._sample_of[metric].estimate(metric, system)

    def pairs(
        self, names: Sequence[str], metrics: Sequence[str], couples: Couples, adjusted_test: str
    ) -> list[Pair]:
        def compared(metric: str, a: int, b: int) -> Pair:
            if metric in self._sample_of:
                return self._sample_of[metric].pair(names, metric, a, b)
            named = {"a": names[a], "b": names[b], "metric": metric, "p": dict.fromkeys((*TESTS, adjusted_test))}
            return cast(Pair, {**named, **dict.fromkeys(("difference", "low", "high", *EFFECTS)), "n": 0})

        found = [compared(metric, a, b) for a, b in couples for metric in metrics]
        for pair, adjusted in zip(found, holm([pair["p"][adjusted_test] for pair in found]), strict=True):
            pair["p_adjusted"] = adjusted
        return found


def _classical_tests(differences: Matrix) -> dict[str, float | None]:
    from scipy import stats

    if not differences.any():
        return {"t": 1.0, "wilcoxon": 1.0}
    with warnings.catch_warnings(action="ignore"):
        t = stats.ttest_1samp(differences, 0.0).pvalue
        if len(differences) > MOST_ENUMERATED:
            return {"t": defined(t), "wilcoxon": defined(stats.wilcoxon(differences).pvalue)}
    # SciPy tries every choice of signs here too, but takes a second over it, which many strata would multiply.
    differences = differences[differences != 0]
    ranks = stats.rankdata(np.abs(differences))
    sums = ((np.arange(1 << len(ranks))[:, None] >> np.arange(len(ranks))) & 1) @ ranks
    observed = ranks[differences > 0].sum()
    return {
        "t": defined(t),
        "wilcoxon": min(1.0, 2 * float(min((sums <= observed).mean(), (sums >= observed).mean()))),
    }


def _effect_sizes(a: Matrix, b: Matrix) -> dict[str, float | None]:
    spreads = {"cohen_d": math.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2), "cohen_dz": float((a - b).std(ddof=1))}
    return {name: float((a - b).mean()) / spread if spread > TIE else None for name, spread in spreads.items()}
