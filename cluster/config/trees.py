"""Recipes as plain trees of keys and values."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from data_pipeline.core.documents import Tree


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def values_of(settings: Any, prefix: str = "") -> Tree:
    """A recipe, or one of its sections, by dotted key."""
    return dict(flatten(dataclasses.asdict(settings), prefix))


def is_within(key: str, sections: Iterable[str]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def map_text(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """A tree, with each text changed as its dotted key says."""
    if isinstance(value, dict):
        return {name: map_text(item, change, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change, key) for item in value]
    return change(key, value) if isinstance(value, str) else value


def escaped(value: Any) -> Any:
    """A resolved value, written so that reading it back interpolates nothing."""
    return map_text(value, lambda _, text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))
