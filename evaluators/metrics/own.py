"""A user's own metrics: the mean of a column of row scores, or of what a function says of each row."""

import functools
import inspect
import marshal
import math
import re
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.hashing import digest
from data_pipeline.core.user_code import CodeName
from evaluators.metrics.base import Batch, Matrix, Metric, column_mean
from evaluators.metrics.specs import FUNCTION, UNBOUNDED, Scale, Spec, file_of, metric_name, plain, scale_of

SCORE, CELL = "score ", "cell "
"""Before a column's name, so that one of the user's is never taken for one that proofmill knows."""
LARGEST_SCORE = 1e15
REFERENCES = ("reference", "references")
REFERENCE_WORDS = (*REFERENCES, "ref", "refs", "gold", "target", "truth", "y_true")
"""Other libraries put the reference first, or pass whole lists. Such a function would give a wrong score."""
FUNCTION_SIGNATURE = "function:"


def column_name(key: str) -> str:
    return key.split(" ", 1)[-1]


def _evident_bounds(statistics: Matrix) -> tuple[float, float]:
    """Of passes and failures. Scores that are all 0 could be on any scale."""
    values = set(np.unique(statistics[..., 0]).tolist()) - {0}
    # The best of k passes lies between 0 and 1, so a function's statistics also say what it gave.
    if statistics.shape[-1] > 2:
        is_0_or_1, is_bool = statistics[..., 2].min() == 1, statistics[..., 3].any()
        if is_0_or_1 and (values or is_bool):
            return 0, 1
    return (0, values.pop()) if values in ({1}, {100}) else UNBOUNDED


def _on_scale(metric: Metric, origin: str, scale: Scale) -> Metric:
    is_bounded = scale.bounds != UNBOUNDED
    signature = origin + "|range:{:g}..{:g}".format(*scale.bounds) * is_bounded + "|mean:rows"
    return replace(
        metric,
        signature=signature.replace("{", "{{").replace("}", "}}"),
        evident_bounds=None if is_bounded else _evident_bounds,
        **scale._asdict(),
    )


def column_metric(spec: str, k_is_of_name: bool = False) -> Metric:
    """From `[column:]NAME[=WORST..BEST][@k]`. A column's own name may end so too, as `pass@1` does."""
    best_of = re.search(r"(?<=.)@([1-9][0-9]{0,5})\Z", spec)
    ending, k = (best_of[0], int(best_of[1])) if best_of else ("", None)
    name, equals, written = spec.removeprefix("column:").removesuffix(ending).partition("=")
    scale = Scale.written_in(spec, written * bool(name)) if equals or not name else Scale()
    if k_is_of_name:
        name, k = name + ending, None
    empty = f"{name} is empty{' for a sample' * bool(k)}"
    return _on_scale(replace(column_mean(SCORE + name, "mean", "", empty), texts=(), k=k), f"column:{name}", scale)


class RowFunction(NamedTuple):
    function: Callable[..., Any]
    name: str
    scale: Scale
    code_hash: str


def load_function(spec: Spec) -> RowFunction:
    """The one place where a metric's file is run. A range in the spec overrides the decorator's."""
    from data_pipeline.core.storage import Location  # `--help` imports this module, and needs no Arrow

    if callable(spec):
        return RowFunction(spec, plain(spec), scale_of(spec), _code_hash(spec))
    found = FUNCTION.fullmatch(spec)
    assert found
    function = CodeName(found["module"], found["name"]).load("The metric ")
    if not callable(function) or inspect.isclass(function):
        raise InputError(f"The metric {spec} is no function of a prediction and a reference.")
    scale = Scale.written_in(spec, found["scale"][1:]) if found["scale"] else scale_of(function)
    named = [Location.of(file).read_bytes().decode(errors="replace")] if (file := file_of(spec)) else []
    return RowFunction(function, plain(spec), scale, _code_hash(function, *named))


def _code_hash(function: Any, *texts: str) -> str:
    """Of the whole file or notebook cell that defines it, with its helpers, and of plain values bound to it."""
    bound: list[Any] = []
    while isinstance(function := inspect.unwrap(function), functools.partial):
        bound += [*function.args, *(item for pair in function.keywords.items() for item in pair)]
        function = function.func
    bound += [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    bound += getattr(getattr(function, "__self__", function), "__dict__", {}).values()
    try:
        lines, start = inspect.findsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):  # typed at a prompt, or compiled
        lines, start = [marshal.dumps(getattr(function, "__code__", metric_name(function)), 2).hex()], 0
    sources = sorted({text.replace("\r\n", "\n").strip() for text in ("".join(lines), *texts)})
    return digest(sources, start, [value for value in bound if isinstance(value, str | int | float)])[:12]


def _parameters(own: RowFunction) -> tuple[str | None, list[str]]:
    """What it calls the reference, if it takes one, and the columns that it asks for."""
    try:
        listed = list(inspect.signature(own.function).parameters.values())
    except ValueError:  # compiled
        return "reference", []
    positional = [one.name for one in listed if one.kind < one.KEYWORD_ONLY]
    named = [one for one in listed[1:] if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    is_filled = {*REFERENCES, *set(positional[1:2]).intersection(REFERENCE_WORDS)}  # whatever their defaults
    columns = [one.name for one in named if one.default is one.empty or one.name in is_filled]
    reference = "reference" if any(one.kind is one.VAR_POSITIONAL for one in listed[:2]) else None
    if columns and columns[:1] == positional[1:2]:
        reference = columns.pop(0)
    is_misplaced = set(columns) & set(REFERENCES) or "prediction" in (reference, *columns)
    if is_misplaced or not positional or positional[0] in REFERENCE_WORDS:
        raise InputError(f"The metric {own.name} must take the prediction first, and any reference second.")
    if positional[0] in ("predictions", "preds"):
        raise InputError(f"The metric {own.name} takes {positional[0]}, but is given one prediction at a time.")
    return reference, columns


def _score_of(own: RowFunction, texts: tuple[Any, ...], cells: dict[str, Any], place: str) -> float:
    try:
        result = own.function(*texts, **cells)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:2]
        line = "".join(f" ({frame.filename}, line {frame.lineno})" for frame in frames)
        raised = ": ".join(dict.fromkeys([type(error).__name__, first_line(error)]))
        raise InputError(f"{place}: the metric {own.name} raised {raised}{line}.") from error
    try:
        score = math.nan if isinstance(result, str | bytes) else float(result)
    except (TypeError, ValueError, OverflowError):
        score = math.nan
    (low, high), gave = own.scale.bounds, f"{place}: the metric {own.name} gave"
    if not abs(score) <= LARGEST_SCORE:
        raise InputError(f"{gave} {result!r:.40}. It must give True, False or a finite number.")
    if not low <= score <= high:
        raise InputError(f"{gave} {score!r}, and its range is {low:g} to {high:g}.")
    return bool(result) if isinstance(result, bool | np.bool_) else score


def function_metric(own: RowFunction) -> Metric:
    reference, columns = _parameters(own)
    if own.name in ("id", "system", "prediction", "reference", *columns):
        raise InputError(f"The metric {own.name} has the name of a column that it stands beside. Rename it.")
    best: Callable[[Any], float] = min if own.scale.lower_is_better else max
    worst = own.scale.bounds[own.scale.lower_is_better]

    def score(batch: Batch, index: int) -> float:
        if batch.unanswered[index] and math.isfinite(worst):
            return worst
        prediction, references = str(batch.predictions[index]), batch.references[batch.rows[index]]
        cells = {name: batch.columns[CELL + name][index] for name in columns}
        each = [list(references)] if reference in ("references", "refs") else references
        calls = [(prediction, one) for one in each] if reference else [(prediction,)]
        found = best(_score_of(own, texts, cells, batch.place(index)) for texts in calls)
        # A function of passes and failures has a worst score, though it was given no range.
        return own.scale.lower_is_better if batch.unanswered[index] and isinstance(found, bool) else found

    def statistics(batch: Batch) -> Matrix:
        scores = (score(batch, index) for index in range(len(batch.predictions)))
        return np.array([(one, 1, one in (0, 1), isinstance(one, bool)) for one in scores], np.float64)

    metric = Metric(
        statistics,
        "",
        kind="mean",
        texts=("prediction", "reference") if reference else ("prediction",),
        cells=tuple(CELL + name for name in columns),
        not_a_column=None if reference in (None, *REFERENCES) else f"{CELL}{reference}",
    )
    origin = f"{FUNCTION_SIGNATURE}{own.name}|code:{own.code_hash}"
    return _on_scale(metric, origin + "|best:lowest" * own.scale.lower_is_better, own.scale)
