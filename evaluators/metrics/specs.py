"""How a metric is asked for: `bleu@4`, a column `judge=1..5`, a function `my.py:close=0..1@4`, or a callable.

Nothing here loads a user's code.
"""

import functools
import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from data_pipeline.core.errors import InputError
from data_pipeline.core.user_code import CodeName

Spec = str | Callable[..., Any]
UNBOUNDED = (-math.inf, math.inf)
FUNCTION = re.compile(r"(?!column:)(?P<module>.+):(?P<name>\w+)(?P<scale>=[^:@/]*)?(?P<best_of>@[^:/]*)?")


class Scale(NamedTuple):
    bounds: tuple[float, float] = UNBOUNDED
    lower_is_better: bool = False

    @classmethod
    def written_in(cls, spec: str, text: str) -> "Scale":
        """From `WORST..BEST`."""
        try:
            worst, best = map(float, text.split(".."))
        except ValueError:
            worst = best = 0
        if not abs(best - worst) > 0:
            raise InputError(
                f"The metric {spec}: after its name come its worst and best scores, as in judge=1..5 or "
                "errors=inf..0."
            )
        return cls((min(worst, best), max(worst, best)), best < worst)


def metric(
    function: Callable[..., Any] | None = None,
    /,
    *,
    bounds: tuple[float, float] = UNBOUNDED,
    lower_is_better: bool = False,
    name: str | None = None,
) -> Callable[..., Any]:
    """Decorates a function of a prediction and a reference, to give it a range, a direction or a name."""
    if not bounds[0] < bounds[1]:
        raise InputError(f"bounds={bounds}: give the lowest score, then the highest.")
    if function is None:
        return functools.partial(metric, bounds=bounds, lower_is_better=lower_is_better, name=name)
    marked = functools.update_wrapper(functools.partial(function), function)  # a copy, and no frame in tracebacks
    vars(marked)["__name__"] = name or metric_name(function)
    if (scale := Scale(bounds, lower_is_better)) != Scale():
        vars(marked)["metric_scale"] = scale
    return marked


def scale_of(function: Callable[..., Any]) -> Scale:
    """What `metric` said of it."""
    inner = scale_of(function.func) if isinstance(function, functools.partial) else Scale()
    return getattr(function, "metric_scale", inner)


def is_function(spec: Spec) -> bool:
    return callable(spec) or bool(FUNCTION.fullmatch(spec))


def metric_name(spec: Spec) -> str:
    """Its key in documents. A function goes by its own name, wherever its file is."""
    if isinstance(spec, str):
        return found["name"] + (found["best_of"] or "") if (found := FUNCTION.fullmatch(spec)) else spec
    inner = metric_name(spec.func) if isinstance(spec, functools.partial) else type(spec).__name__
    return getattr(spec, "__name__", inner)


def file_of(spec: str) -> str | None:
    found = FUNCTION.fullmatch(spec)
    return found["module"] if found and CodeName(found["module"], found["name"]).is_file else None


def with_file(spec: str, change: Callable[[str], str]) -> str:
    """With another address for its file, if it names one."""
    return change(file) + spec.removeprefix(file) if (file := file_of(spec)) else spec


def plain(spec: Spec) -> str:
    """`bleu`, of `bleu@4`."""
    return metric_name(spec).partition("@")[0]


def plain_names(specs: Iterable[Spec]) -> set[str]:
    return set(map(plain, specs))


def k_of(spec: Spec) -> int | None:
    """4, of `bleu@4`."""
    _, at, k = metric_name(spec).partition("@")
    return int(k) if at else None
