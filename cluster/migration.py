"""What a run, search or study of release 0.1.0 keeps, where today's defaults would give it other rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cluster.settings import Recipe
from data_pipeline.settings import DataSettings

FIRST_DATA = {"version": 1, "near_copy": None}
"""The keys of `data` that 0.1.0 lacks, with the values that mean what it did."""
MOVED_DEFAULTS = (*FIRST_DATA, "leakage", "valid_rows", "test_rows")


def migrated(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored recipe of any release, with today's keys."""
    data = stored.get("data")
    if not isinstance(data, dict) or "version" in data:
        return dict(stored)
    return {**stored, "data": data | FIRST_DATA}


def following(recipe: Recipe, stored: Mapping[str, Any]) -> Recipe:
    """The recipe of a command that is run again. `stored` is the `data` section that its output holds."""
    defaults = DataSettings()
    if stored["version"] != 1 or recipe.data.version == 1:
        return recipe
    kept = {key: stored[key] for key in MOVED_DEFAULTS if getattr(recipe.data, key) == getattr(defaults, key)}
    return dataclasses.replace(recipe, data=dataclasses.replace(recipe.data, **kept))


def kept_settings(asked: Recipe, followed: Recipe) -> str | None:
    """What to tell the user of `following`."""
    before, after = (dataclasses.asdict(recipe.data) for recipe in (asked, followed))
    kept = [
        f"data.{key}={'null' if value is None else value}" for key, value in after.items() if before[key] != value
    ]
    return f"{asked.output} keeps the rows that it began with: {', '.join(kept)}." if kept else None
