"""Intervals, paired tests and effect sizes, from the matrix of statistics alone."""

import itertools
import math
import warnings
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from evaluators.metrics import METRICS
from evaluators.metrics.base import Indices, Mask, Matrix
from evaluators.resampling import bootstrap_sums, coin_toss_sums
from evaluators.row_statistics import Statistics

Z_95 = float(special.ndtri(0.975))
# A true difference of this many standard errors is found at the 0.05 level four times in five.
DETECTABLE_ERRORS = Z_95 + float(special.ndtri(0.8))
# With fewer successes or failures than this the bootstrap is too narrow, and with none it is a point.
FEW_EVENTS = 10
# With fewer, even a system that wins every row cannot reach 0.05.
LEAST_ROWS = 6
MOST_ENUMERATED = 13
TIE = 1e-9
TESTS = ("t", "wilcoxon", "randomization", "bootstrap")
EFFECTS = ("cohen_d", "cohen_dz", "detectable", "rows_needed")

Twins = Container[tuple[int, int, str]]
"""Two systems, and a metric to which they gave the same in every row."""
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


def wilson_interval(share: float, trials: int) -> tuple[float, float]:
    centre = share + Z_95**2 / (2 * trials)
    reach = Z_95 * math.sqrt(share * (1 - share) / trials + (Z_95 / (2 * trials)) ** 2)
    scale = 1 + Z_95**2 / trials
    return min(share, max(0.0, (centre - reach) / scale)), max(share, min(1.0, (centre + reach) / scale))


def paired_share_interval(wins: float, losses: float, trials: int) -> tuple[float, float]:
    """Bonett and Price's, for a difference of shares. `wins` and `losses` are what only one side has."""
    won, lost = ((share * trials + 1) / (trials + 2) for share in (wins, losses))
    reach = Z_95 * math.sqrt((won + lost - (won - lost) ** 2) / (trials + 2))
    return max(-1.0, min(wins - losses, won - lost - reach)), min(1.0, max(wins - losses, won - lost + reach))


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
    ) -> None:
        """A row that is not `counted` in a metric has zeros there. Every unit must have a row that is."""
        self._statistics, self._counted, self._pair_of_row = statistics, counted or {}, pair_of_row
        self._resampling = resamples, seed, on_block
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
        # In small samples the bootstrap is too narrow, as a z interval is beside a t interval.
        self._widening = math.nan
        if self.units > 1:
            student = float(special.stdtrit(self.units - 1, 0.975))
            self._widening = math.sqrt(self.units / (self.units - 1)) * student / Z_95

    @cached_property
    def _bootstrap(self) -> Matrix:
        return bootstrap_sums(self._matrix, *self._resampling)

    def _rows_of(self, metric: str) -> Indices:
        return self._rows[self._counted[metric][self._rows]] if metric in self._counted else self._rows

    def _size(self, metric: str) -> dict[str, int]:
        return {"n": len(self._rows_of(metric))} if metric in self._counted else {}

    def _observations(self, metric: str, a: int, b: int) -> Matrix:
        """Two systems' scores on each row that counts, or on each pair."""
        rows = self._rows_of(metric)
        scores: Matrix = self._statistics[metric][[[a], [b]], rows, 0]
        if self._pair_of_row is None or not METRICS[metric].over_pairs:
            return scores
        _, pair, sizes = np.unique(self._pair_of_row[rows], return_inverse=True, return_counts=True)
        return np.stack([np.bincount(pair, side) / sizes for side in scores])

    def value(self, metric: str, system: int) -> float:
        return float(METRICS[metric].score(self._totals[self._columns[metric, system]]))

    def resampled(self, metric: str, system: int) -> Matrix:
        """The score in each resample. Samples with the same units and seed draw the same ones."""
        return METRICS[metric].score(self._bootstrap[:, self._columns[metric, system]])

    def _interval(self, value: float, resampled: Matrix) -> dict[str, float | None]:
        """Hesterberg's expanded percentile interval."""
        resampled = resampled[np.isfinite(resampled)]
        if self.units < 2 or not len(resampled):
            return {"low": None, "high": None}
        tail = float(special.ndtr(-Z_95 * self._widening))
        low, high = np.quantile(resampled, [tail, 1 - tail]).tolist()
        return {"low": min(low, value), "high": max(high, value)}

    def estimate(self, metric: str, system: int) -> dict[str, Any]:
        value = self.value(metric, system)
        if METRICS[metric].kind == "share" and min(value, 100 - value) / 100 * self.units < FEW_EVENTS - TIE:
            low, high = wilson_interval(value / 100, self.units)
            return {
                "value": value,
                "low": 100 * low,
                "high": 100 * high,
                "interval": "wilson",
                **self._size(metric),
            }
        interval = self._interval(value, self.resampled(metric, system))
        return {"value": defined(value), **interval, "interval": "bootstrap", **self._size(metric)}

    def pairs(
        self, names: Sequence[str], twins: Twins = (), untested: Container[str] = (), couples: Couples = ()
    ) -> list[dict[str, Any]]:
        swapped = coin_toss_sums(self._matrix, *self._resampling)
        return [
            {"a": names[a], "b": names[b], "metric": metric}
            | self._pair(metric, a, b, swapped)
            | ({} if (a, b, metric) in twins else self._interval_if_rare(metric, a, b))
            | self._size(metric)
            for a, b in couples or all_couples(len(names))
            for metric in self._statistics
            if metric not in untested
        ]

    def _interval_if_rare(self, metric: str, a: int, b: int) -> dict[str, float]:
        if METRICS[metric].kind != "share":
            return {}
        ours, theirs = self._observations(metric, a, b)
        if (np.abs(ours - theirs) > TIE).mean() * self.units >= FEW_EVENTS - TIE:
            return {}
        # Averaged over seeds, a row can be won in part.
        wins, losses = (float(np.maximum(0, lead / 100).mean()) for lead in (ours - theirs, theirs - ours))
        low, high = paired_share_interval(wins, losses, self.units)
        return {"low": 100 * low, "high": 100 * high}

    def _pair(self, metric: str, a: int, b: int, swapped: Matrix) -> dict[str, Any]:
        score, of_a, of_b = METRICS[metric].score, self._columns[metric, a], self._columns[metric, b]
        difference = self.value(metric, a) - self.value(metric, b)
        resampled = self.resampled(metric, a) - self.resampled(metric, b)
        p: dict[str, float | None] = dict.fromkeys(TESTS)
        effects: dict[str, float | None] = dict.fromkeys(EFFECTS)
        if math.isfinite(difference):
            moved = swapped[:, of_b] - swapped[:, of_a]
            shuffled = score(self._totals[of_a] + moved) - score(self._totals[of_b] - moved)
            unshuffled = float(score(self._totals[of_a]) - score(self._totals[of_b]))
            p["randomization"] = _share_as_extreme(shuffled, unshuffled)
        if self.units < LEAST_ROWS and abs(difference) > TIE and not np.ptp(resampled) > TIE:
            # A few rows that happen to differ by the same amount tell nothing of the spread.
            return {"difference": difference, "low": None, "high": None, "p": p, **effects}
        if math.isfinite(difference) and self.units > 1:
            p["bootstrap"] = _share_as_extreme((resampled - difference) * self._widening, difference)
            with np.errstate(over="ignore"):  # the perplexity of a run that diverged
                detectable = DETECTABLE_ERRORS * self._widening * float(np.nanstd(resampled))
            if TIE < detectable < math.inf:
                effects["detectable"] = detectable
                if abs(difference) > TIE:
                    needed = len(self._rows_of(metric)) * (detectable / difference) ** 2
                    effects["rows_needed"] = max(LEAST_ROWS, math.ceil(needed))
            if METRICS[metric].kind != "pooled":
                p |= _classical_tests(self._matrix[:, of_a.start] - self._matrix[:, of_b.start])
                effects |= _effect_sizes(*self._observations(metric, a, b))
        return {"difference": defined(difference), **self._interval(difference, resampled), "p": p, **effects}


class Samples:
    """A `Sample` for each set of units that count in some metric, so that the rest add nothing to its evidence."""

    def __init__(
        self,
        statistics: Statistics,
        counted: Mapping[str, Mask],
        rows: Indices,
        unit_of_row: Indices,
        pair_of_row: Indices | None,
        resamples: int,
        seed: int,
        on_block: Callable[[int], None],
        make: Callable[..., Sample] = Sample,
    ) -> None:
        self._metrics, units = list(statistics), unit_of_row[rows]
        self.units = len(np.unique(units))
        sharing: dict[bytes, Statistics] = {}
        for name, found in statistics.items():
            kept = rows[np.isin(units, units[counted[name][rows]])] if name in counted else rows
            if len(kept):
                sharing.setdefault(kept.tobytes(), {})[name] = found
        self._samples: list[Sample] = []
        self._sample_of: dict[str, Sample] = {}
        for key, shared in sharing.items():
            kept, progress = np.frombuffer(key, rows.dtype), lambda drawn: on_block(drawn // len(sharing))
            self._samples.append(make(shared, kept, unit_of_row, resamples, seed, progress, counted, pair_of_row))
            self._sample_of |= dict.fromkeys(shared, self._samples[-1])
        self.fewest_units = min((sample.units for sample in self._samples), default=self.units)

    def estimate(self, metric: str, system: int) -> dict[str, Any]:
        if metric not in self._sample_of:
            return {"value": None, "low": None, "high": None, "interval": None, "n": 0}
        return self._sample_of[metric].estimate(metric, system)

    def pairs(
        self,
        names: Sequence[str],
        twins: Twins,
        untested: Container[str],
        couples: Couples,
        adjusted_test: str = "randomization",
    ) -> list[dict[str, Any]]:
        tested: dict[str, list[dict[str, Any]]] = {}
        for sample in self._samples:
            for pair in sample.pairs(names, twins, untested, couples):
                tested.setdefault(pair["metric"], []).append(pair)
        no_p = dict.fromkeys((*TESTS, adjusted_test))
        nothing = {**dict.fromkeys(("difference", "low", "high", *EFFECTS)), "n": 0}
        found: list[dict[str, Any]] = [
            tested[metric][index]
            if metric in tested
            else {"a": names[a], "b": names[b], "metric": metric, "p": dict(no_p), **nothing}
            for index, (a, b) in enumerate(couples)
            for metric in self._metrics
            if metric not in untested
        ]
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
