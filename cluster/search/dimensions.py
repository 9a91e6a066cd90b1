"""The kinds of dimension in a space. Each maps the values of recipe keys to Optuna's coordinates and back."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from evaluators.reports.search.document import Parameter, Params

# Values are rounded, so that a table and `best.yaml` show exactly what was trained.
DIGITS = 4


class Dimension(Protocol):
    def describe(self) -> dict[str, Parameter]:
        """Each key that it sets, as `parameters` in a search's document has it."""

    def coordinates(self) -> dict[str, BaseDistribution]: ...

    def values_at(self, point: Params) -> Params: ...

    def point_of(self, params: Params) -> Params | None:
        """None for values outside the dimension."""

    def grid(self, points: int) -> Iterator[Params]:
        """With two points, its extremes."""


@dataclass(frozen=True)
class Range:
    key: str
    low: float
    high: float
    log: bool
    whole: bool

    def describe(self) -> dict[str, Parameter]:
        return {self.key: {"kind": "log" if self.log else "range", "low": self.low, "high": self.high}}

    def coordinates(self) -> dict[str, BaseDistribution]:
        if self.whole:
            return {self.key: IntDistribution(int(self.low), int(self.high), self.log)}
        return {self.key: FloatDistribution(self.low, self.high, self.log)}

    def values_at(self, point: Params) -> Params:
        value = point[self.key]
        if self.whole:
            return {self.key: round(value)}
        # A narrow range, such as 0.999 to 0.9999, needs more digits.
        extra = max(0, math.ceil(math.log10(max(-self.low, self.high) / (self.high - self.low))) - 1)
        return {self.key: float(min(self.high, max(self.low, float(f"{value:.{DIGITS + extra}g}"))))}

    def point_of(self, params: Params) -> Params | None:
        value = params[self.key]
        return {self.key: value} if value is not None and self.low <= value <= self.high else None

    def grid(self, points: int) -> Iterator[Params]:
        spaced = (np.geomspace if self.log else np.linspace)(self.low, self.high, points).tolist()
        distinct = dict.fromkeys(self.values_at({self.key: value})[self.key] for value in spaced)
        return ({self.key: value} for value in distinct)


@dataclass(frozen=True)
class Choice:
    key: str
    choices: list[Any]

    def describe(self) -> dict[str, Parameter]:
        return {self.key: {"kind": "choice", "choices": self.choices}}

    def coordinates(self) -> dict[str, BaseDistribution]:
        return {self.key: CategoricalDistribution(range(len(self.choices)))}  # Optuna takes no lists as choices

    def values_at(self, point: Params) -> Params:
        return {self.key: self.choices[point[self.key]]}

    def point_of(self, params: Params) -> Params | None:
        return {self.key: self.choices.index(params[self.key])} if params[self.key] in self.choices else None

    def grid(self, points: int) -> Iterator[Params]:
        return ({self.key: choice} for choice in self.choices)


@dataclass(frozen=True)
class Simplex:
    """Weights that sum to 1, by breaking a stick so that uniform coordinates give uniform weights."""

    group: str
    keys: list[str]
    least: float

    @property
    def _spare(self) -> float:
        return 1 - self.least * len(self.keys)

    def describe(self) -> dict[str, Parameter]:
        high = round(self.least + self._spare, 12)
        return {key: Parameter(kind="simplex", group=self.group, low=self.least, high=high) for key in self.keys}

    def coordinates(self) -> dict[str, BaseDistribution]:
        return {key: FloatDistribution(0, 1) for key in self.keys[:-1]}

    def _weights(self, shares: list[float]) -> Params:
        # Rounding the running totals keeps the sum at 1, and no weight can fall under the least.
        totals = [0.0, *np.round(self._spare * np.cumsum(shares[:-1]), DIGITS).clip(0, self._spare), self._spare]
        return dict(zip(self.keys, np.round(self.least + np.diff(totals), 12).tolist(), strict=True))

    def values_at(self, point: Params) -> Params:
        shares, rest = [], 1.0
        for index, key in enumerate(self.keys[:-1], start=1):
            shares.append(rest * (1 - (1 - point[key]) ** (1 / (len(self.keys) - index))))
            rest -= shares[-1]
        return self._weights([*shares, rest])

    def point_of(self, params: Params) -> Params | None:
        weights = [params[key] for key in self.keys]
        if None in weights or min(weights) < self.least - 1e-9 or not math.isclose(sum(weights), 1):
            return None
        point, rest = {}, 1.0
        for index, key in enumerate(self.keys[:-1], start=1):
            share = (params[key] - self.least) / self._spare
            taken = min(1.0, max(0.0, share / rest)) if rest > 1e-12 else 0.0
            point[key] = 1 - (1 - taken) ** (len(self.keys) - index)
            rest -= share
        return point

    def grid(self, points: int) -> Iterator[Params]:
        for owners in itertools.combinations_with_replacement(range(len(self.keys)), points - 1):
            yield self._weights([owners.count(part) / len(owners) for part in range(len(self.keys))])
