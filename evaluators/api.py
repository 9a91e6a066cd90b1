"""`score` and `compare` as Python functions. They import the work when called, so the package loads at once."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evaluators.results import Comparison, Scores

Predictions = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
"""A file, a run folder, or rows."""


def score(predictions: Predictions, **options: Any) -> Scores:
    """What `proofmill score --json` prints. The options are its flags, as in `metrics=["bleu"], by="topic"`."""
    from evaluators.scoring.measure import measure
    from evaluators.scoring.options import Options

    return measure([(_name(predictions, 1), predictions)], Options(**options)).scores()


def compare(systems: Sequence[Predictions] | Mapping[str, Predictions], **options: Any) -> Comparison:
    """What `proofmill compare --json` prints. A mapping gives the systems their names."""
    from evaluators.scoring.measure import measure, several_systems
    from evaluators.scoring.options import Options

    if isinstance(systems, str | os.PathLike):
        systems = [systems]
    if isinstance(systems, Mapping):
        named = list(systems.items())
    else:
        named = [(_name(system, number), system) for number, system in enumerate(systems, start=1)]
    return measure(several_systems(named), Options(**options)).comparison()


def _name(predictions: Predictions, number: int) -> str:
    return os.fspath(predictions) if isinstance(predictions, str | os.PathLike) else f"system {number}"
