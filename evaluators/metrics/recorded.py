"""Metrics of what was recorded beside each prediction: its loss, Lean's verdict, its time."""

from dataclasses import replace
from typing import Literal

import numpy as np

from evaluators.metrics.base import Batch, Matrix, Metric, ratio
from evaluators.metrics.columns import OWN_SCORE
from evaluators.metrics.options import ScoreColumn
from evaluators.metrics.verdicts import COLUMNS, ENVIRONMENT_COLUMNS, LEAN_METRICS


def _mean_of(column: str, kind: Literal["mean", "share"], signature: str, left_out: str) -> Metric:
    def statistics(batch: Batch) -> Matrix:
        scale = 100 if kind == "share" else 1
        return np.array([(scale * (value or 0), value is not None) for value in batch.columns[column]], np.float64)

    return Metric(statistics, f"{signature}|mean:rows", kind=kind, columns=(column,), left_out=left_out)


def _evident_bounds(statistics: Matrix) -> tuple[float, float]:
    """Of a column of passes and failures. Scores that are all 0 could be on any scale."""
    values = set(np.unique(statistics[..., 0]).tolist()) - {0}
    return (0, values.pop()) if values in ({1}, {100}) else (-np.inf, np.inf)


def column_metric(column: ScoreColumn) -> Metric:
    low, high = sorted((column.worst, column.best))
    is_bounded = bool(np.isfinite([low, high]).any())
    signature = f"column:{column.name}" + f"|range:{low:g}..{high:g}" * is_bounded
    return replace(
        _mean_of(f"{OWN_SCORE}{column.name}", "mean", signature, f"{column.name} is empty"),
        lower_is_better=column.best < column.worst,
        bounds=(low, high),
        evident_bounds=None if is_bounded else _evident_bounds,
    )


def _lean_rates(level: str, done: str) -> dict[str, Metric]:
    names, columns, environment = LEAN_METRICS[level], COLUMNS[level], ENVIRONMENT_COLUMNS[level]
    same = {environment: f"the systems were {done} by different {environment}s"}
    uncheckable = f"their references cannot be {done} in this Lean environment"

    def rate(column: str, what: str, left_out: str = f"{uncheckable}, or fail there", **conditions: str) -> Metric:
        metric = _mean_of(column, "share", f"{done}:{what}|{environment}:{{{environment}}}", left_out)
        return replace(metric, direction="formalize", conditions=same | conditions)

    return {
        names.prediction: rate(columns.prediction, "prediction"),
        names.any_of_k: rate(
            columns.any_of_k, "any-of-k|k:{k}", k="the systems drew different numbers of samples, k"
        ),
        names.reference: replace(
            rate(columns.reference, "reference", uncheckable), of_references=True, tested=False
        ),
        names.round_trip: rate(columns.round_trip, "round-trip"),
    }


RECORDED_METRICS = {
    "perplexity": Metric(
        lambda batch: np.column_stack([batch.columns["nll"], batch.columns["target_tokens"]]),
        "per:model-token|end-token:scored",
        lambda sums: np.exp(np.minimum(ratio(sums), 700)),
        lower_is_better=True,
        bounds=(1, np.inf),
        columns=("nll", "target_tokens"),
        conditions={
            "target_tokens": "the systems cut the references into different tokens, "
            "so their perplexities are not comparable"
        },
    ),
    **_lean_rates("parse", "parsed"),
    **_lean_rates("typecheck", "checked"),
    "cut_off": replace(
        _mean_of("cut_off", "share", "column:cut_off", "cut_off is empty"), lower_is_better=True, tested=False
    ),
    "seconds": replace(
        _mean_of("seconds", "mean", "column:seconds", "seconds is empty"),
        lower_is_better=True,
        bounds=(0, np.inf),
        tested=False,
    ),
}
