"""How much each searched parameter moves the objective.

A Gaussian process is fitted to the objective at one rung. If it predicts trials that it has not seen, each
parameter gets its total Sobol index on that process, over the whole space and not where the sampler went most.
Optuna's evaluators are several times less accurate here, and give shares for pure noise: see docs/search.md.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, optimize, spatial

from evaluators.metrics.base import Indices, Matrix
from evaluators.reports.search.document import Parameter, Point, Trial

LEAST_TRIALS, TRIALS_PER_PARAMETER = 15, 3
MOST_TRIALS = 250  # the fit takes cubic time
FOLDS, DRAWS = 5, 2048
LEAST_EXPLAINED, LEAST_EXPLAINED_TIMES_TRIALS = 0.2, 7


def position(parameter: Parameter, value: Any) -> float | None:
    """The index of a choice, or from 0 at `low` to 1 at `high`. None for a value outside the space."""
    if parameter["kind"] == "choice":
        same = (c == value and isinstance(c, bool) == isinstance(value, bool) for c in parameter["choices"])
        return next((index for index, is_same in enumerate(same) if is_same), None)
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or (parameter["kind"] == "log" and value <= 0)
    ):
        return None
    scale: Callable[[float], float] = math.log if parameter["kind"] == "log" else float
    low, high, at = scale(parameter["low"]), scale(parameter["high"]), scale(value)
    share = (at - low) / (high - low or 1)
    return min(1, max(0, share)) if -1e-6 <= share <= (high > low) + 1e-6 else None


def fence(costs: Matrix) -> float:
    """A cost above this would hide the differences among the rest, as that of a trial that diverged does."""
    usual = float(np.quantile(costs, 0.9, method="lower"))
    return usual + 2 * (usual - costs.min()) if len(costs) >= 5 and usual > costs.min() else math.inf


def trials_needed(parameters: Mapping[str, Parameter]) -> int:
    return max(LEAST_TRIALS, TRIALS_PER_PARAMETER * len(parameters))


def comparable(parameters: Mapping[str, Parameter], trials: Sequence[Trial]) -> list[tuple[Trial, Point]]:
    """The trials inside the space, each with its point at the last rung that all who have ended reached.

    A later rung would hold only the survivors, and who survives depends also on who came first.
    """
    usable = [
        trial
        for trial in trials
        if trial["status"] != "failed"
        and all(position(parameter, trial["params"].get(key)) is not None for key, parameter in parameters.items())
    ]
    reached = Counter(
        point["rung"] for trial in usable if trial["status"] != "running" for point in trial["curve"]
    )
    rung = max(reached, key=lambda rung: (reached[rung], rung), default=None)
    found = [(trial, point) for trial in usable for point in trial["curve"] if point["rung"] == rung]
    return [found[index] for index in sorted(np.random.default_rng(0).permutation(len(found))[:MOST_TRIALS])]


@dataclass(frozen=True)
class _Block:
    """What is drawn as one: a parameter, or all the parts of a simplex."""

    keys: list[str]
    tried: Matrix
    """Trials x columns. A choice has a column for each value, and a simplex one for each part."""
    parameters: list[Parameter]

    @classmethod
    def of(cls, parameters: Mapping[str, Parameter], trials: Sequence[Trial]) -> "_Block":
        def columns(key: str, parameter: Parameter) -> Matrix:
            values = [trial["params"][key] for trial in trials]
            if parameter["kind"] != "simplex":
                values = [position(parameter, value) for value in values]
            column = np.array(values, dtype=float)[:, None]
            return (column == np.unique(column)) * math.sqrt(0.5) if parameter["kind"] == "choice" else column

        tried = np.hstack([columns(*item) for item in parameters.items()])
        return cls(list(parameters), tried, list(parameters.values()))

    def draw(self, rng: np.random.Generator) -> Matrix:
        """Even draws from the space, each moved to the nearest value tried, since a grid knows no others."""
        values, kind = np.unique(self.tried, axis=0), self.parameters[0]["kind"]
        if kind == "choice":
            return rng.choice(values, DRAWS)
        if kind == "simplex":
            lows = np.array([parameter["low"] for parameter in self.parameters])
            even = lows + (1 - lows.sum()) * rng.dirichlet(np.ones(len(lows)), DRAWS)
        else:
            even = rng.random((DRAWS, 1))
        return np.asarray(values[spatial.distance.cdist(even, values).argmin(axis=1)])


def _kernel(a: Matrix, b: Matrix, relevance: Matrix) -> Matrix:
    return np.asarray(np.exp(-spatial.distance.cdist(a * relevance, b * relevance, "sqeuclidean")))


def _fit(x: Matrix, y: Matrix, owners: Indices) -> Callable[[Matrix], Matrix]:
    """The mean of the likeliest Gaussian process. Columns with one owner share an inverse length scale."""
    mean, identity = y.mean(), np.eye(len(y))

    def cost(logs: Matrix) -> tuple[float, Matrix]:
        signal, noise, relevance = math.exp(logs[0]), math.exp(logs[1]), np.exp(logs[2:])
        covariance = signal * _kernel(x, x, relevance[owners])
        factor = linalg.cho_factor(covariance + noise * identity)
        inverse = linalg.cho_solve(factor, identity)
        weights = inverse @ (y - mean)
        slope = inverse - np.outer(weights, weights)
        spread = slope * covariance
        by_column = 2 * (x * (spread @ x) - x**2 * spread.sum(axis=1, keepdims=True)).sum(axis=0)
        by_owner = np.bincount(owners, by_column) * relevance**2
        # Priors: a parameter does nothing until the trials show it, and the signal is about as large as y.
        prior = relevance.sum() + logs[0] ** 2 / 4
        return (
            (y - mean) @ weights / 2 + np.log(np.diag(factor[0])).sum() + prior,
            np.r_[(spread.sum() + logs[0]) / 2, noise * np.trace(slope) / 2, by_owner + relevance],
        )

    count = owners.max() + 1
    start = np.log([1, 0.3, *[1 / math.sqrt(count)] * count])
    bounds = np.log([(0.05, 50), (0.01, 2), *[(0.005, 10)] * count])
    best = np.exp(optimize.minimize(cost, start, jac=True, bounds=bounds, options={"ftol": 1e-4}).x)
    relevance = best[2:][owners]
    weights = linalg.solve(_kernel(x, x, relevance) + best[1] / best[0] * identity, y - mean, assume_a="pos")
    return lambda points: mean + _kernel(points, x, relevance) @ weights


def _explained(x: Matrix, y: Matrix, owners: Indices, rng: np.random.Generator) -> float:
    """The share of the variance of `y` that is predicted by fits which never saw those trials."""
    folds = rng.permutation(len(y)) % FOLDS
    errors = [_fit(x[~held], y[~held], owners)(x[held]) - y[held] for held in folds == np.arange(FOLDS)[:, None]]
    return float(1 - np.mean(np.concatenate(errors) ** 2) / y.var())


def _with_part(simplex: Matrix, part: int, value: Matrix) -> Matrix:
    """One part is set, and the others keep their ratios and fill the rest."""
    others = simplex + 1e-9
    others[:, part] = 0
    others *= ((1 - value) / others.sum(axis=1))[:, None]
    others[:, part] = value
    return others


def _effects(
    predict: Callable[[Matrix], Matrix], blocks: Sequence[_Block], rng: np.random.Generator
) -> dict[str, float]:
    """The mean squared change of the prediction when one block is drawn again (Jansen's estimator)."""
    base = [block.draw(rng) for block in blocks]
    before = predict(np.hstack(base))

    def change(index: int, columns: Matrix) -> float:
        return float(np.mean((predict(np.hstack([*base[:index], columns, *base[index + 1 :]])) - before) ** 2))

    effects: dict[str, float] = {}
    for index, block in enumerate(blocks):
        again = block.draw(rng)
        whole, parts = change(index, again), [1.0]
        if len(block.keys) > 1:
            parts = [change(index, _with_part(base[index], *part)) for part in enumerate(again.T)]
        effects |= {key: whole * part / (sum(parts) or 1) for key, part in zip(block.keys, parts, strict=True)}
    return effects


def importance(
    parameters: Mapping[str, Parameter], trials: Sequence[Trial], lower_is_better: bool
) -> dict[str, float] | None:
    """Each parameter's share, largest first. None if the trials are too few, or look like noise."""
    found = comparable(parameters, trials)
    if not parameters or len(found) < trials_needed(parameters):
        return None
    costs = np.array([point["objective"] for _, point in found]) * (1 if lower_is_better else -1)
    # Not ranks: where a sampler has crowded the best region, ranks are mostly the noise within it.
    costs = np.minimum(costs, fence(costs))
    if np.ptp(costs) == 0:
        return None
    y = (costs - costs.mean()) / costs.std()
    groups: dict[str, dict[str, Parameter]] = {}
    for key, parameter in parameters.items():
        groups.setdefault(parameter.get("group") or key, {})[key] = parameter
    blocks = [_Block.of(group, [trial for trial, _ in found]) for group in groups.values()]
    widths = [block.tried.shape[1] // len(block.keys) for block in blocks for _ in block.keys]
    x, owners = np.hstack([block.tried for block in blocks]), np.repeat(np.arange(len(widths)), widths)
    rng = np.random.default_rng(0)
    if _explained(x, y, owners, rng) < max(LEAST_EXPLAINED, LEAST_EXPLAINED_TIMES_TRIALS / len(y)):
        return None
    effects = _effects(_fit(x, y, owners), blocks, rng)
    total = sum(effects.values())
    return {key: effects[key] / total for key in sorted(effects, key=lambda key: -effects[key])}
