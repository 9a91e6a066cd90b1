"""Lean's verdicts as columns of predictions: what each level's are called, and which rows they count in."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from data_pipeline.core.errors import InputError
from evaluators.metrics.options import INFORMALIZE

UNCHECKED, ONLY_PARSED = "unchecked", "Only parsed:"
"""The verdict of a row that needs what the environment lacks, and how its message starts."""


class Names(NamedTuple):
    prediction: str
    any_of_k: str
    reference: str
    round_trip: str


COLUMNS = {
    "parse": Names("parsed", "parsed_at_k", "reference_parsed", "round_trip_parsed"),
    "typecheck": Names("passed", "passed_at_k", "reference_passed", "round_trip_passed"),
}
ENVIRONMENT_COLUMNS = {"parse": "parser", "typecheck": "checker"}
LEAN_METRICS = {
    "parse": Names("lean_parse", "lean_parse_at_k", "reference_parse", "round_trip_parse"),
    "typecheck": Names("lean_pass", "lean_pass_at_k", "reference_pass", "round_trip_pass"),
}
PARSE_METRIC_OF = dict(zip(LEAN_METRICS["typecheck"], LEAN_METRICS["parse"], strict=True))

_ALL_COLUMNS = (*COLUMNS["parse"], *COLUMNS["typecheck"], *ENVIRONMENT_COLUMNS.values())
# 0.1.0 had only the names of `typecheck`, and told the level by how `checker` starts.
_AT_PARSE = "parse:"


def require_typecheck(names: Iterable[str], option: str, level: str) -> None:
    if level == "parse" and (needy := [name for name in names if name in PARSE_METRIC_OF]):
        raise InputError(
            f"{option}: {needy[0]} needs eval.lean.level=typecheck. "
            f"What the level parse measures is {PARSE_METRIC_OF[needy[0]]}."
        )


def stored_metrics(scores: Mapping[str, Any]) -> list[str]:
    """The metrics of a `scores.json`, by today's names."""
    return [
        PARSE_METRIC_OF.get(name, name) if f"|checker:{_AT_PARSE}" in found.get("signature", "") else name
        for name, found in scores.get("metrics", {}).items()
    ]


def columns_to_read(wanted: Iterable[str]) -> list[str]:
    """A verdict means nothing without its level and the reference's."""
    columns = list(wanted)
    return columns if set(columns).isdisjoint(_ALL_COLUMNS) else [*columns, *_ALL_COLUMNS, "verdict"]


def settle(columns: dict[str, list[Any]], present: set[str]) -> None:
    """Leave each verdict under its own level, and empty exactly where the row does not count."""
    for row, message in enumerate(columns.get("message", ())):
        if str(message).startswith(ONLY_PARSED):
            columns["verdict"][row] = UNCHECKED  # 0.1.0 wrote `ok`
    if "checker" not in columns:
        return
    _move_parse_results(columns, present)
    for level, names in COLUMNS.items():
        counts = _rows_that_count(columns, names, names.reference in present)
        if level == "typecheck" and names.prediction in present:
            for row, passed in enumerate(columns[names.prediction]):
                if counts[row] and passed is None:
                    columns["verdict"][row] = UNCHECKED
        judged = [names.prediction, names.any_of_k, *[names.round_trip] * (names.reference in present)]
        for name in present.intersection(judged):
            columns[name] = [
                bool(cell) if count else None for cell, count in zip(columns[name], counts, strict=True)
            ]


def _rows_that_count(columns: Mapping[str, list[Any]], names: Names, has_references: bool) -> list[bool]:
    """Were it up to the prediction, a model could drop its bad rows by using an unknown name."""
    if has_references:
        return list(map(bool, columns[names.reference]))
    was_used = any(cell is not None for name in names for cell in columns[name])
    return [was_used and str(direction).strip().lower() != INFORMALIZE for direction in columns["direction"]]


def _move_parse_results(columns: dict[str, list[Any]], present: set[str]) -> None:
    checkers = columns["checker"]
    rows = [row for row, checker in enumerate(checkers) if f"{checker}:".startswith(_AT_PARSE)]
    if not rows:
        return
    for row in rows:
        checkers[row] = checkers[row].partition(":")[2].strip() or None
    for old, new in zip((*COLUMNS["typecheck"], "checker"), (*COLUMNS["parse"], "parser"), strict=True):
        if old in present:
            present.add(new)
            for row in rows:
                columns[new][row], columns[old][row] = columns[old][row], None


def only_parsed(columns: Mapping[str, list[Any]]) -> bool:
    """Whether settled columns hold verdicts of `parse`, and none of `typecheck`."""
    held = {
        level: any(
            cell is not None for name in (*names, ENVIRONMENT_COLUMNS[level]) for cell in columns.get(name, ())
        )
        for level, names in COLUMNS.items()
    }
    return held["parse"] and not held["typecheck"]
