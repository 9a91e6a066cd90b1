"""The shares of statements that Lean accepted, from the verdicts that were recorded beside them."""

from collections.abc import Iterable
from dataclasses import replace

from data_pipeline.core.errors import InputError
from evaluators.checkers.verdicts import COLUMNS, ENVIRONMENT_COLUMNS, Names
from evaluators.directions import FORMALIZE
from evaluators.metrics.base import Metric, column_mean

LEAN_METRICS = {
    "parse": Names("lean_parse", "lean_parse_at_k", "reference_parse", "round_trip_parse"),
    "typecheck": Names("lean_pass", "lean_pass_at_k", "reference_pass", "round_trip_pass"),
}
PARSE_METRIC_OF = dict(zip(LEAN_METRICS["typecheck"], LEAN_METRICS["parse"], strict=True))


def require_typecheck(names: Iterable[str], option: str, level: str, level_option: str) -> None:
    if level == "parse" and (needy := [name for name in names if name in PARSE_METRIC_OF]):
        raise InputError(
            f"{option}: {needy[0]} needs {level_option}=typecheck. "
            f"What the level parse measures is {PARSE_METRIC_OF[needy[0]]}."
        )


def _lean_rates(level: str, done: str) -> dict[str, Metric]:
    names, columns, environment = LEAN_METRICS[level], COLUMNS[level], ENVIRONMENT_COLUMNS[level]
    same = {environment: f"the systems were {done} by different {environment}s"}
    uncheckable = f"their references cannot be {done} in this Lean environment"

    def rate(column: str, what: str, left_out: str = f"{uncheckable}, or fail there", **conditions: str) -> Metric:
        metric = column_mean(column, "share", f"{done}:{what}|{environment}:{{{environment}}}", left_out)
        return replace(metric, direction=FORMALIZE, conditions=same | conditions)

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


METRICS = _lean_rates("parse", "parsed") | _lean_rates("typecheck", "checked")
