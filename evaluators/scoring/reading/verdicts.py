"""Lean's verdicts in a file of predictions: which level each is of, and which rows they count in."""

from collections.abc import Iterable, Mapping
from typing import Any

from evaluators.checkers.verdicts import COLUMNS, ENVIRONMENT_COLUMNS, ONLY_PARSED, UNCHECKED, Names
from evaluators.directions import INFORMALIZE
from evaluators.metrics.builtin.lean import PARSE_METRIC_OF

_ALL_COLUMNS = (*COLUMNS["parse"], *COLUMNS["typecheck"], *ENVIRONMENT_COLUMNS.values())
# 0.1.0 had only the names of `typecheck`, and told the level by how `checker` starts.
_AT_PARSE = "parse:"


def name_today(metric: str, signature: str) -> str:
    return PARSE_METRIC_OF.get(metric, metric) if f"|checker:{_AT_PARSE}" in signature else metric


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
