"""Metrics of what was recorded beside each prediction: its loss, Lean's verdict, its time."""

from dataclasses import replace
from typing import Literal

import numpy as np

from evaluators.metrics.base import Batch, Matrix, Metric, ratio

_CHECKER = {"checker": "the systems were checked by different checkers"}


def _mean_of(column: str, kind: Literal["mean", "share"], signature: str, left_out: str) -> Metric:
    def statistics(batch: Batch) -> Matrix:
        scale = 100 if kind == "share" else 1
        return np.array([(scale * (value or 0), value is not None) for value in batch.columns[column]], np.float64)

    return Metric(statistics, f"{signature}|mean:rows", kind=kind, columns=(column,), left_out=left_out)


def _pass_rate(
    column: str, what: str, left_out: str = "Lean gave no verdict, as when a library is missing"
) -> Metric:
    metric = _mean_of(column, "share", f"checked:{what}|checker:{{checker}}", left_out)
    return replace(metric, direction="formalize", conditions=_CHECKER)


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
    "lean_pass": _pass_rate("passed", "prediction"),
    "lean_pass_at_k": replace(
        _pass_rate("passed_at_k", "any-of-k|k:{k}"),
        conditions=_CHECKER | {"k": "the systems drew different numbers of samples, k"},
    ),
    "reference_pass": replace(_pass_rate("reference_passed", "reference"), of_references=True, tested=False),
    "round_trip_pass": _pass_rate(
        "round_trip_passed", "round-trip", "the reference fails, or Lean gave no verdict"
    ),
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
