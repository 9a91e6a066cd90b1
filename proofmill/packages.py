"""proofmill's packages have common names, so a user's own `trainers/` or `cluster.py` can hide one."""

from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("cluster", "trainers", "evaluators", "data_pipeline")


def require_own_packages() -> None:
    for name in PACKAGES:
        found = Path(spec.origin if (spec := find_spec(name)) and spec.origin else name)
        place = found.parent if found.stem == "__init__" else found
        if place.parent.resolve() != Path(__file__).parents[1].resolve():
            raise ImportError(
                f"{place} hides proofmill's own package `{name}`. Rename it, or take {place.parent} off Python's "
                "path. A family or a metric needs no PYTHONPATH: name it by its file, as in gru.py:Gru."
            )
