"""Reading `search.space`, and refusing one that cannot work."""

import dataclasses
import types
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from cluster.config.recipes import Layer, nearest_key, only_section, override_as_yaml, split_override
from cluster.config.settings import Recipe
from cluster.config.trees import flatten, is_within
from cluster.search.dimensions import Choice, Dimension, Range, Simplex
from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError, suggest
from evaluators.reports.search.document import Params

SPACE = "search.space"
KINDS = ("range", "log", "choice", "simplex")
MOST_KEYS, MOST_CHOICES, LARGEST = 100, 100, 1e15
FORMS = "Write {range: [LOW, HIGH]}, {log: [LOW, HIGH]}, {choice: [A, B]} or {simplex: [KEY, KEY]}."

Specs = dict[str, Tree]
"""What was written for each key."""


def take_space(layers: Sequence[Layer], overrides: Sequence[str]) -> tuple[Specs, list[Layer], list[str]]:
    """The space, and the layers and overrides without it. A key's later kind replaces its earlier one."""
    typed = [(key, text) for key, text in map(split_override, overrides) if is_within(key, [SPACE])]
    written = [*layers, *(("", {key: override_as_yaml(key, text)}) for key, text in typed)]
    specs: Specs = {}
    for path, value in (entry for layer in written for entry in _in_space(layer)):
        key, _, word = path.rpartition(".")
        if word in KINDS:
            kept = {name: item for name, item in specs.get(key, {}).items() if name == "least"}
            specs[key] = {word: value, **(kept if word == "simplex" else {})}
        elif word == "least":
            specs.setdefault(key, {})[word] = value
        elif value is None or value == {}:
            left = {key: spec for key, spec in specs.items() if not is_within(key, [path])}
            if left == specs and path != SPACE:
                raise InputError(f"{path}=null removes nothing. {suggest(path, list(specs))}")
            specs = left
        else:
            raise InputError(f"{path}={value}: this is no dimension. {FORMS}")
    if SPACE in specs:
        raise InputError(f"{SPACE} needs recipe keys, each with its dimension.")
    named = {key.removeprefix(f"{SPACE}."): spec for key, spec in specs.items()}
    return named, *only_section(SPACE, layers, overrides, inside=False)


def _in_space(layer: Layer) -> list[tuple[str, Any]]:
    """What a layer says of the space. Refuses a key that has two kinds in it."""
    entries, seen = [entry for entry in flatten(layer[1]) if is_within(entry[0], [SPACE])], set()
    for key, _, word in (path.rpartition(".") for path, _ in entries):
        if word in KINDS:
            if key in seen:
                raise InputError(f"{layer[0]}{key} is given twice, or has two kinds. {FORMS}")
            seen.add(key)
    return entries


def _entries(value: Any, kind: Any, key: str) -> Iterator[tuple[str, Any, Any]]:
    """Every key of a recipe, sections and the items of lists too, with its value and declared type."""
    yield key, dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value, kind  # type: ignore[arg-type]
    if dataclasses.is_dataclass(value):
        children = [(field.name, getattr(value, field.name), field.type) for field in dataclasses.fields(value)]
    elif isinstance(value, list | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        children = [(str(name), item, type(item)) for name, item in items]
    else:
        children = []
    for name, child, child_kind in children:
        yield from _entries(child, child_kind, f"{key}.{name}".lstrip("."))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= LARGEST


class Space:
    def __init__(self, specs: Specs, recipe: Recipe) -> None:
        if not specs:
            raise InputError(f"{SPACE} is empty. Give it keys, as in train.learning_rate: {{log: [1e-5, 1e-3]}}.")
        self._known = {key: (value, kind) for key, value, kind in _entries(recipe, None, "")}
        self.dimensions = [self._dimension(key, spec) for key, spec in specs.items()]
        keys = [key for dimension in self.dimensions for key in dimension.describe()]
        if len(keys) > MOST_KEYS:
            raise InputError(f"{SPACE} has {len(keys):,} keys. The limit is {MOST_KEYS}.")
        for index, key in enumerate(keys):
            if is_within(key, keys[:index] + keys[index + 1 :]):
                raise InputError(f"{SPACE} sets {key} twice.")
        self.parameters = {key: found for item in self.dimensions for key, found in item.describe().items()}
        self.own: Params = {key: self._known[key][0] for key in keys}
        """The recipe's own values."""

    def _require(self, key: str) -> set[Any]:
        """The types that a key takes."""
        if key not in self._known:
            hint = nearest_key(key, list(self._known))
            if key.startswith(("retriever.model.", "retriever.train.")):
                hint = "Give it its starting value in the recipe."
            raise InputError(f"{SPACE}: unknown key {key}. {hint}")
        kind = self._known[key][1]
        return set(get_args(kind)) if isinstance(kind, types.UnionType) else {kind}

    def _dimension(self, key: str, spec: Tree) -> Dimension:
        kinds, where = self._require(key), f"{SPACE}.{key}"
        kind = next((word for word in KINDS if word in spec), None)
        if kind is None or ("least" in spec and kind != "simplex"):
            raise InputError(f"{where}: `least` goes with a simplex. {FORMS}")
        if not isinstance(values := spec[kind], list):
            raise InputError(f"{where}: `{kind}` takes a list. {FORMS}")
        if kind == "simplex":
            return self._simplex(key, values, spec.get("least", 0))
        if kind == "choice":
            if not 1 <= len(values) <= MOST_CHOICES:
                raise InputError(f"{where} has {len(values):,} choices. Give from 1 to {MOST_CHOICES:,}.")
            if twice := [value for index, value in enumerate(values) if value in values[:index]]:
                raise InputError(f"{where} has the choice {twice[0]} twice.")
            return Choice(key, values)
        if len(values) != 2 or not all(map(_is_number, values)):
            raise InputError(f"{where}: `{kind}` takes two finite numbers up to {LARGEST:g}, and not {values}.")
        low, high = values
        if not kinds & {int, float}:
            raise InputError(f"{where}: this key takes no number. Use `choice`.")
        if low >= high:
            raise InputError(f"{where}: the range from {low} to {high} is empty. Put the lower end first.")
        if kind == "log" and low <= 0:
            raise InputError(f"{where}: a log range must start above 0, and not at {low}.")
        if (whole := float not in kinds) and (low % 1 or high % 1):
            raise InputError(f"{where}: this key takes whole numbers, and the range is {values}.")
        return Range(key, low, high, kind == "log", whole)

    def _simplex(self, group: str, parts: Sequence[Any], least: Any) -> Simplex:
        keys = [f"{group}.{part}" for part in parts]
        for key in keys:
            if float not in self._require(key):
                raise InputError(f"{SPACE}.{group}: {key} takes no fractions, so it cannot be in a simplex.")
        if len(set(keys)) < max(2, len(keys)):
            raise InputError(f"{SPACE}.{group}: a simplex needs two or more different keys.")
        if not (_is_number(least) and 0 <= least * len(keys) < 1):
            raise InputError(
                f"{SPACE}.{group}: least={least} leaves an empty range. It must be from 0 to under 1/{len(keys)}."
            )
        return Simplex(group, keys, least)

    def touches(self, *sections: str) -> list[str]:
        """The searched keys that are in these sections, or hold one."""
        return [
            key
            for key in self.parameters
            if is_within(key, sections) or any(is_within(section, [key]) for section in sections)
        ]
