"""Which metrics the systems can be given, and which rows count in each."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from data_pipeline.core.errors import InputError, some_of, suggest
from evaluators.metrics import METRICS
from evaluators.metrics.base import Mask
from evaluators.metrics.options import METRIC_NAMES, plain, score_column
from evaluators.metrics.verdicts import LEAN_METRICS, PARSE_METRIC_OF, UNCHECKED, only_parsed
from evaluators.scoring.inputs import Rows, System
from evaluators.scoring.row_statistics import Statistics


def conditions_of(system: System, metric: str, column: str) -> list[str | None]:
    """What a column such as `checker` holds in the rows that have a value for the metric."""
    held = zip(system.columns[column], system.columns[METRICS[metric].columns[0]], strict=True)
    return [None if value is None else condition for condition, value in held]


def _obstacle(name: str, rows: Rows, systems: Sequence[System]) -> str | None:
    metric = METRICS[name]
    if metric.needs_direction and not rows.directions:
        return f"{systems[0].name} has no column 'direction', which {name} needs"
    for system in systems:
        if (own := score_column(name)) and metric.columns[0] not in system.present:
            if any(metric.columns[0] in other.present for other in systems):
                return f"{system.name} has no column {own.name!r}"
            nearest = suggest(plain(own.name), METRIC_NAMES)
            return f"there is no metric {own.name!r}, and {system.name} has no such column. {nearest}"
        if name in PARSE_METRIC_OF and only_parsed(system.columns):
            return (
                f"{system.name} was only parsed, which gives {PARSE_METRIC_OF[name]}. "
                f"{name} needs an evaluation with eval.lean.level=typecheck"
            )
        # A run writes no verdicts where Lean was not used. There no row counts.
        if not system.run and (absent := [column for column in metric.columns if column not in system.present]):
            return f"{system.name} has no column {absent[0]!r}, which {name} needs"
    for column, reason in metric.conditions.items():
        for held in zip(*(conditions_of(system, name, column) for system in systems), strict=True):
            if len(known := list(dict.fromkeys(value for value in held if value is not None))) > 1:
                return reason + f" ({known[0]}; {known[1]})" * isinstance(known[0], str)
    return None


def usable_metrics(
    metrics: Sequence[str], asked_for: bool, rows: Rows, systems: Sequence[System]
) -> tuple[list[str], list[str]]:
    """The metrics that can be given, and notes on the rest. One that was asked for by name is refused instead."""
    usable: list[str] = []
    dropped: dict[str, list[str]] = {}
    for name in metrics:
        if (reason := _obstacle(name, rows, systems)) and asked_for:
            raise InputError(f"--metrics: {reason}" + "." * (not reason.endswith("?")))
        (dropped.setdefault(reason, []) if reason else usable).append(name)
    notes = [
        f"{', '.join(names)} {'are' if names[1:] else 'is'} left out: {reason}."
        for reason, names in dropped.items()
    ]
    notes = [re.sub("^perplexity", "Perplexity", note) for note in notes]
    if not usable:
        raise InputError(f"{' '.join(notes)} Name other metrics with --metrics.")
    return usable, notes


def _in_whole_pairs(rows: Rows) -> Mask:
    sizes, distinct = (
        Counter(rows.pairs),
        Counter(pair for pair, _ in set(zip(rows.pairs, rows.directions, strict=True))),
    )
    wanted = len(set(rows.directions))
    return np.array([sizes[pair] == distinct[pair] == wanted for pair in rows.pairs])


def leave_out_rows(
    statistics: Statistics, metrics: Sequence[str], rows: Rows, systems: Sequence[System]
) -> tuple[dict[str, Mask], list[str]]:
    """Zero the rows that do not count. Returns those that do, for each metric that can leave some out, and notes.

    A row counts for all systems or for none, so that a difference is one between scores on the same rows.
    """
    counted: dict[str, Mask] = {}
    gaps: dict[str, list[str]] = {}
    for name in metrics:
        metric = METRICS[name]
        if not (metric.left_out or metric.direction):
            continue
        meant = np.ones(len(rows.ids), bool)
        if metric.direction and rows.directions:
            meant = np.array(rows.directions) == metric.direction
        has_value = statistics[name][..., -1] > 0
        if metric.over_pairs and rows.pairs:
            has_value &= _in_whole_pairs(rows)
        counted[name] = meant & has_value.all(axis=0)
        statistics[name][:, ~counted[name]] = 0
        if not meant.any():
            gaps.setdefault(f"No row counts in {{}}: none has the direction {metric.direction}.", []).append(name)
        elif len(lost := np.flatnonzero(meant & ~counted[name])):
            absent = [column for system in systems for column in metric.columns if column not in system.present]
            reason = f"the run did not record {absent[0]}" if absent else metric.left_out
            note = f"{len(lost):,} of {meant.sum():,} rows do not count in {{}}: {reason}."
            if metric.over_pairs:
                note += f" Their ids: {some_of([rows.ids[row] for row in lost])}."
            elif len(lost) > (lacking := (meant & ~has_value).sum(axis=1)).min():
                each = (f"{count:,} in {system.name}" for count, system in zip(lacking, systems, strict=True))
                note += f" They are left out for every system: {', '.join(each)}."
            gaps.setdefault(note, []).append(name)
    notes = [note.replace("{}", ", ".join(names), 1) for note, names in gaps.items()]
    return counted, notes + _unchecked_predictions(counted, systems)


def _unchecked_predictions(counted: dict[str, Mask], systems: Sequence[System]) -> list[str]:
    if (name := LEAN_METRICS["typecheck"].prediction) not in counted:
        return []
    return [
        f"{system.name}: {count:,} predictions could not be type-checked, and fail in {name}."
        for system in systems
        if (count := sum(system.columns["verdict"][row] == UNCHECKED for row in np.flatnonzero(counted[name])))
    ]
