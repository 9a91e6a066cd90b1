"""The 95% interval of a score or a difference, or none where the sample is too small for a valid one."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from evaluators.metrics.base import Matrix
from evaluators.results import Interval

TAIL = 0.025
Z_95 = -float(special.ndtri(TAIL))
# Whether there is an interval follows from sizes, not from scores: to choose by those would spoil its coverage.
LEAST_UNITS, LEAST_UNITS_UNBOUNDED, LEAST_EFFECTIVE_UNITS = 10, 20, 4
# Where a metric has no bound, an unseen unit is taken to lie this many times as far out as the farthest seen.
BEYOND_THE_FARTHEST = 2
TIE = 1e-9

NO_INTERVAL = (
    f"Some figures have no interval. A valid one needs {LEAST_UNITS} independent rows or groups, none far larger "
    f"than the rest; for a metric with no bound, {LEAST_UNITS_UNBOUNDED} that differ."
)


@dataclass(frozen=True)
class Size:
    """How much evidence a sample holds for one figure."""

    units: int
    effective: float
    """Kish's: as many units of equal weight would tell as much."""

    @classmethod
    def of(cls, weights: Matrix) -> "Size":
        squares = float(np.square(weights).sum())
        return cls(int(np.count_nonzero(weights)), float(weights.sum()) ** 2 / squares if squares else 0)

    def least(self, other: "Size") -> "Size":
        return Size(min(self.units, other.units), min(self.effective, other.effective))

    def is_enough(self, least: int = LEAST_UNITS) -> bool:
        return self.units >= least and self.effective >= LEAST_EFFECTIVE_UNITS

    def widening(self, freedom: float = math.inf) -> float:
        """In small samples the bootstrap is too narrow, as a z interval is beside a t interval (Hesterberg)."""
        student = -float(special.stdtrit(min(freedom, self.effective - 1), TAIL))
        return math.sqrt(self.effective / (self.effective - 1)) * student / Z_95

    @property
    def unseen(self) -> float:
        """The largest share of units that such a sample may miss altogether: Clopper and Pearson's, for none."""
        return 1 - math.pow(TAIL, 1 / self.effective) if self.effective else 1


@dataclass(frozen=True)
class Evidence:
    value: float
    resampled: Matrix
    influence: Matrix
    """The jackknife's: for a mean of rows, how far each lies from it."""
    size: Size
    below: float
    above: float
    """How far the unseen share of units could move the value, each way. Infinite where the metric has no bound."""

    def minus(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.value - other.value,
            self.resampled - other.resampled,
            self.influence - other.influence,
            self.size.least(other.size),
            self.below + other.above,
            self.above + other.below,
        )

    def interval(self, bounds: tuple[float, float]) -> Interval:
        """The bootstrap knows only the rows that it has seen, so each arm also allows for unseen ones."""
        resampled, influence = (found[np.isfinite(found)] for found in (self.resampled, self.influence))
        is_bounded = math.isfinite(self.below + self.above)
        farthest = float(np.abs(influence).max(initial=0))
        is_enough = self.size.is_enough(LEAST_UNITS if is_bounded else LEAST_UNITS_UNBOUNDED)
        if not (is_enough and math.isfinite(self.value) and len(resampled) and (is_bounded or farthest > TIE)):
            return {"low": None, "high": None}
        skewness, freedom = _shape(influence / farthest) if farthest > TIE else (0, math.inf)
        z = Z_95 * self.size.widening(freedom)
        low, high = np.quantile(resampled, [_tail(z, -skewness), 1 - _tail(z, skewness)]).tolist()
        guess = BEYOND_THE_FARTHEST * self.size.unseen * farthest
        below, above = (arm if math.isfinite(arm) else guess for arm in (self.below, self.above))
        low, high = max(bounds[0], min(low, self.value - below)), min(bounds[1], max(high, self.value + above))
        if not math.isfinite(high - low):  # the perplexity of a run that diverged
            return {"low": None, "high": None}
        return {"low": float(min(low, self.value)), "high": float(max(high, self.value))}


def _shape(influence: Matrix) -> tuple[float, float]:
    """The estimate's skewness, and Satterthwaite's degrees of freedom: few, if a few units make its variance."""
    scaled = influence / np.linalg.norm(influence)
    squares = scaled * scaled
    return float(squares @ scaled), 2 / max(TIE, float(squares @ squares) - 1 / len(scaled))


def _tail(z: float, skewness: float) -> float:
    """The share of resamples left out at one end: Efron's BCa where that leaves out fewer than the percentile."""
    acceleration = max(0, skewness / 6)  # for a smooth function of sums it is also the bias, to first order
    shrunk = 1 - acceleration * (acceleration + z)
    return float(special.ndtr(-acceleration - (acceleration + z) / shrunk)) if shrunk > 0 else 0
