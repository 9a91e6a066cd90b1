"""Dataclass fields that carry their meaning and their allowed range."""

import copy
import dataclasses
import math
from collections.abc import Iterator
from typing import Any, Literal

from data_pipeline.core.errors import InputError

PathKind = Literal["file", "source", "place"]
"""A file or folder that travels with a submitted job; the same, or a hub id; or one that stays where it is."""


def setting(
    default: Any,
    meaning: str,
    *,
    least: float | None = None,
    above: float | None = None,
    below: float | None = None,
    path: PathKind | None = None,
) -> Any:
    """A recipe key with its default, its line in the key reference and its bounds."""
    metadata = {"meaning": meaning, "least": least, "above": above, "below": below, "path": path}
    if isinstance(default, list | dict) or dataclasses.is_dataclass(default):
        return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def path_settings(section: Any, prefix: str = "") -> Iterator[tuple[str, Any, str, PathKind]]:
    """Each key in a tree of settings that names a path, with its section, its name there and its kind."""
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        if kind := field.metadata.get("path"):
            yield prefix + field.name, section, field.name, kind
        for item in filter(dataclasses.is_dataclass, value if isinstance(value, list) else [value]):
            yield from path_settings(item, f"{prefix}{field.name}.")


def check_bounds(section: Any, prefix: str = "") -> None:
    """Refuse the first number in a tree of settings that is out of its range."""
    for field in dataclasses.fields(section):
        key, value = prefix + field.name, getattr(section, field.name)
        if dataclasses.is_dataclass(value):
            check_bounds(value, f"{key}.")
        elif isinstance(value, int | float):
            least, above, below = (field.metadata.get(bound) for bound in ("least", "above", "below"))
            if not math.isfinite(value):
                raise InputError(f"{key}={value}: must be a finite number.")
            if least is not None and value < least:
                raise InputError(f"{key}={value}: must be at least {least}.")
            if above is not None and value <= above:
                raise InputError(f"{key}={value}: must be above {above}.")
            if below is not None and value >= below:
                raise InputError(f"{key}={value}: must be below {below}.")
