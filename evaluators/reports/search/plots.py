"""Where the marks of a search's plots go. The template draws them as SVG."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evaluators.reports.plots import BOTTOM, HEIGHT, LEFT, RIGHT, TOP, WIDTH, Axis
from evaluators.reports.search import trials
from evaluators.reports.search.document import Parameter, SearchDocument, Trial
from evaluators.reports.search.importance import fence, position
from evaluators.reports.tables import counted

AXIS_TOP, AXIS_BOTTOM, OUTSIDE, PARALLEL_HEIGHT = 62, 312, 20, 344
PARALLEL_WIDTH, LEAST_GAP, MOST_LABELS = 1140, 78, 13
CHARACTER_WIDTH = 6.6
SHADES = 5

Ticks = list[tuple[float, str]]


def _round_values(low: float, high: float, least_step: float = 0) -> list[float]:
    """About five, between the two."""
    return [float(text.replace(",", "")) for _, text in Axis(low, high, 0, 320).ticks(least_step)]


def _objective_axis(
    document: SearchDocument, values: Sequence[float], start: float, end: float
) -> tuple[Callable[[float], float], Ticks, int]:
    """Leaves out values so poor that they would flatten all the others: they go on its edge, and are counted."""
    turn = trials.cost_of(document)
    costs = np.array([turn(value) for value in values])
    axis = Axis.around([turn(float(cost)) for cost in costs[costs <= fence(costs)]], start, end)
    beyond = sum(not axis.low <= value <= axis.high for value in values)
    ticks = [(axis(value), f"{value:,.8g}") for value in _round_values(axis.low, axis.high)]
    return lambda value: axis(min(axis.high, max(axis.low, value))), ticks, beyond


def _final(finished: Trial) -> float:
    return finished["curve"][-1]["objective"]


def _marks(document: SearchDocument) -> list[tuple[Trial, dict[str, Any]]]:
    """Each trial's classes and tooltip, the best last, so that it is drawn on top."""
    finished = [trial["objective"] for trial in trials.ranked(document) if trial["status"] == "finished"]
    marks = []
    for trial in reversed(trials.ranked(document)):
        roles, classes = trials.roles(document, trial), list[str]([trial["status"]])
        if trial["status"] == "finished":
            classes.append(f"shade{finished.index(trial['objective']) * SHADES // len(finished)}")
        title = f"{' '.join([trial['id'], *roles])}: {trial['status']}, {counted(trial['steps'], 'step')}"
        title += f", {trials.objective_text(trial['objective'])}" * (trial["objective"] is not None)
        marks.append((trial, {"classes": " ".join([*classes, *roles]), "title": title, "roles": roles}))
    return sorted(marks, key=lambda item: ("best" in item[1]["roles"], "start" in item[1]["roles"]))


def curves(document: SearchDocument) -> dict[str, Any] | None:
    """The objective of each trial at each rung that it reached."""
    points = [point for trial in document["trials"] for point in trial["curve"]]
    if not points:
        return None
    x = Axis(0, 1.03 * max(1, *document["rungs"], *(point["steps"] for point in points)), LEFT, WIDTH - RIGHT)
    y, y_ticks, beyond = _objective_axis(document, [point["objective"] for point in points], HEIGHT - BOTTOM, TOP)
    lines = [
        mark | {"points": [(x(point["steps"]), y(point["objective"])) for point in trial["curve"]]}
        for trial, mark in _marks(document)
        if trial["curve"]
    ]
    rungs = [x(steps) for steps in document["rungs"]]
    return {"lines": lines, "rungs": rungs, "x_ticks": x.ticks(least_step=1), "y_ticks": y_ticks, "beyond": beyond}


def best_so_far(document: SearchDocument) -> dict[str, Any] | None:
    """The finished trials, at the steps spent on them and on all the trials that began earlier."""
    ids, steps = [trial["id"] for trial in document["trials"]], [trial["steps"] for trial in document["trials"]]
    spent = dict(zip(ids, itertools.accumulate(steps), strict=True))
    finished = [trial for trial in document["trials"] if trial["status"] == "finished"]
    if not finished:
        return None
    x = Axis(0, 1.03 * max(1, sum(steps)), LEFT, WIDTH - RIGHT)
    values = list(map(_final, finished))
    y, y_ticks, beyond = _objective_axis(document, values, HEIGHT - BOTTOM, TOP)
    records = itertools.accumulate(values, min if document["objective"]["lower_is_better"] else max)
    spans = itertools.pairwise([*(spent[trial["id"]] for trial in finished), sum(steps)])
    x_ticks = x.ticks(least_step=1)
    return {
        "stairs": [(x(at), y(record)) for record, span in zip(records, spans, strict=True) for at in span],
        "lines": [
            mark | {"points": [(x(spent[trial["id"]]), y(_final(trial)))]}
            for trial, mark in _marks(document)
            if trial["status"] == "finished"
        ],
        "start": y(values[0]) if finished[0]["id"] == trials.START else None,
        "x_ticks": x_ticks[:: 1 + (len(x_ticks[-1][1]) > 6)],
        "y_ticks": y_ticks,
        "beyond": beyond,
    }


def _height(parameter: Parameter, value: Any) -> float:
    """A value outside the space goes just past an end of its axis."""
    at = position(parameter, value)
    if at is None:
        is_above = parameter["kind"] != "choice" and isinstance(value, int | float) and value > parameter["high"]
        return AXIS_TOP - OUTSIDE if is_above else AXIS_BOTTOM + OUTSIDE
    share = (at + 0.5) / len(parameter["choices"]) if parameter["kind"] == "choice" else at
    return Axis(0, 1, AXIS_BOTTOM, AXIS_TOP)(share)


def _labelled_values(parameter: Parameter) -> list[Any]:
    if parameter["kind"] == "choice":
        return list(parameter["choices"][:: math.ceil(len(parameter["choices"]) / MOST_LABELS)])
    low, high = parameter["low"], parameter["high"]
    inner = []
    if parameter["kind"] == "log" and high >= 10 * low:
        inner = [10.0**power for power in range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)]
    elif high > low:
        inner = _round_values(low, high, least_step=isinstance(low + high, int))
    clear = [value for value in inner if AXIS_TOP + 14 < _height(parameter, value) < AXIS_BOTTOM - 14]
    return [low, *clear[:: math.ceil(len(clear) / MOST_LABELS) or 1], high]


def parallel_coordinates(document: SearchDocument) -> dict[str, Any] | None:
    """A line for each trial. Only finished trials go on to the last axis, since only they are comparable."""
    parameters, marks = document["parameters"], _marks(document)
    if not marks or not parameters:
        return None
    values = [_final(trial) for trial, _ in marks if trial["status"] == "finished"]
    count = len(parameters) + bool(values)
    gaps = count + 0.5  # with the margins
    gap = max(LEAST_GAP, PARALLEL_WIDTH // gaps)
    across, room = [gap * (index + 0.75) for index in range(count)], int(gap / CHARACTER_WIDTH)
    axes: list[dict[str, Any]] = []
    for key, name in trials.short_names(parameters).items():
        parameter, tried = parameters[key], [trial["params"].get(key) for trial, _ in marks]
        shown = _labelled_values(parameter) + [value for value in tried if position(parameter, value) is None]
        ticks = {_height(parameter, value): trials.value_text(parameter, value) for value in shown}
        title = name + " (log)" * (parameter["kind"] == "log")
        axes.append({"key": key, "name": title, "ticks": ticks, "is_choice": parameter["kind"] == "choice"})
    lines = []
    for trial, mark in marks:
        heights = (_height(parameter, trial["params"].get(key)) for key, parameter in parameters.items())
        lines.append(mark | {"points": list(zip(across, heights, strict=False))})
    beyond = 0
    if values:
        y, y_ticks, beyond = _objective_axis(document, values, AXIS_BOTTOM, AXIS_TOP)
        name = trials.objective_label(document)
        axes.append({"key": name, "name": name, "ticks": dict(y_ticks)})
        for (trial, _), line in zip(marks, lines, strict=True):
            if trial["status"] == "finished":
                line["points"].append((across[-1], y(_final(trial))))
    return {
        "axes": [axis | {"x": x} for axis, x in zip(axes, across, strict=True)],
        "lines": lines,
        "width": gap * gaps,
        "least_width": LEAST_GAP * gaps,
        "room": room,
        "staggered": any(len(axis["name"]) > room for axis in axes),
        "beyond": beyond,
        "outside": any(not AXIS_TOP <= y <= AXIS_BOTTOM for line in lines for _, y in line["points"]),
    }
