"""Refusing a key that is set and changes nothing.

A value is no mistake if it was of use before a later layer switched the mode, as when a baseline extends a recipe
that trains. So the check goes by the layer that set each value, and not by the merged recipe alone.
"""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from cluster.config.recipes import (
    UNUSED,
    Layer,
    built_in_recipes,
    default_values,
    family_of,
    merged_recipe,
    override_as_yaml,
    retriever_layers,
    retriever_recipe,
    split_override,
    unused_in,
)
from cluster.config.settings import Recipe
from cluster.config.trees import flatten, is_within, values_of
from cluster.config.unused_keys import unused_by_all, why_unused
from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError, some_of
from trainers.contract.protocols import RecipeKeys, optional
from trainers.contract.unused import table

IN_EVERY_RECIPE = (
    "model.name",
    "train.max_steps",
    "train.batch_size",
    "train.zero_stage",
    "train.checkpoint_every",
)
"""A script may give these to any recipe, so a model that trains nothing takes them too."""
OF_SCORING = "eval.splits eval.limit eval.metrics eval.tokenizer eval.corpus"
OF_HOLDING_OUT = "data.valid_fraction data.test_fraction data.valid_rows data.test_rows"
RECORDS = {"config.yaml": "run.json", "best.yaml": "search.json"}
SOME_DATA: Layer = ("", {"data": {"path": "any"}})
"""A recipe may leave `data.path` to its user, and have a key follow it that switches a mode on."""

Found = dict[str, str]
"""The message for each key."""


def _sets(names: Iterable[str], key: str) -> bool:
    """A name may be that of one item of the key's list."""
    return any(is_within(name, [key]) for name in names)


def _without(found: Found, keys: Collection[str]) -> Found:
    return {key: message for key, message in found.items() if key not in keys}


def _asks_for_nothing(value: Any) -> bool:
    return value is None or value == {} or (value == 0 and value is not False)


def _message(key: str, value: Any, why: str) -> str:
    # Of a text only the key is named: one that is misplaced may be a secret.
    shown = f"={str(value).lower()}" if isinstance(value, int | float) else ""
    return f"{key}{shown} has no effect: {why}."


def _typed(recipe: Recipe, overrides: Sequence[str], unused: Mapping[str, str]) -> Found:
    names = []
    for name, text in map(split_override, overrides):
        is_section = text.startswith("{") and name not in values_of(recipe)
        names += [key for key, _ in flatten({name: override_as_yaml(name, text)})] if is_section else [name]
    found, defaults = {}, default_values(recipe)
    for key, value in values_of(recipe).items():
        if (why := why_unused(key, unused)) and _sets(names, key) and not _asks_for_nothing(value):
            # A default such as `false` or one beam says what happens anyway. Three samples do not.
            is_amount = isinstance(value, int | float) and value not in (0, 1)
            if is_amount or value != defaults.get(key):
                found[key] = _message(key, value, why)
    return found


def _is_a_record(layer: Layer) -> bool:
    """A resolved recipe in the folder that stored it. Those of release 0.1.0 have no `unused` section."""
    file = Path(layer[0].removesuffix(": "))
    return file.name in RECORDS and (file.parent / RECORDS[file.name]).exists()


def _written(recipe: Recipe, layers: Sequence[Layer], unused: Mapping[str, str]) -> Found:
    flat, defaults = [dict(flatten(layer)) for _, layer in layers], default_values(recipe)

    @functools.cache
    def unused_after(count: int) -> Mapping[str, str]:
        with suppress(InputError):  # the first layers need not make a recipe
            return unused_in(merged_recipe([SOME_DATA, *layers[:count]], ()))
        return unused

    found = {}
    for key, value in values_of(recipe).items():
        if not (why := why_unused(key, unused)) or value == defaults.get(key) or _asks_for_nothing(value):
            continue
        for last in [index for index, names in enumerate(flat) if _sets(names, key)][-1:]:
            is_listed = key in flat[last] and flat[last].get(f"{UNUSED}.{key}") == flat[last][key]
            if is_listed or _is_a_record(layers[last]):
                continue
            if all(why_unused(key, unused_after(n + 1)) for n in range(last, len(layers))):
                found[key] = layers[last][0] + _message(key, value, why)
    return found


def _stored_values(address: str) -> Iterator[Tree]:
    """Of the run, the search or the study's runs in a folder."""
    from data_pipeline.core.storage import Location

    def folders(parent: Location) -> list[Location]:
        return parent.children() if parent.is_folder() else []

    root = Location.of(address)
    for run in (root, root / "start", *(run for variant in folders(root / "runs") for run in folders(variant))):
        with suppress(OSError, yaml.YAMLError, AttributeError):
            if (run / "run.json").exists():
                yield dict(flatten(yaml.safe_load((run / "config.yaml").read_bytes())))


def _not_stored(found: Found, recipe: Recipe) -> Found:
    """The command that began a run resumes it, and `model.init_from` may go with the keys that made its model."""
    if not found:
        return found
    from cluster.config.paths import with_absolute_paths

    values = values_of(with_absolute_paths(recipe))
    for address, section in ((recipe.output, ""), (recipe.model.init_from, "model.")):
        for stored in _stored_values(address) if address else ():
            same = [key for key in found if key.startswith(section) and stored.get(key) == values[key]]
            found = _without(found, same)
    return found


def _refuse(found: Found) -> None:
    if keys := list(found):
        others = f" Nor has {some_of(keys[1:], 8)}." if keys[1:] else ""
        raise InputError(f"{found[keys[0]]}{others} Leave {'them' if others else 'it'} out.")


def refuse_unused(
    recipe: Recipe,
    layers: Sequence[Layer],
    overrides: Sequence[str],
    fellows: Iterable[Recipe] = (),
    own: Collection[str] = (),
) -> None:
    """`fellows` are the recipes of a study or a search. A key may be for them, unless it is this one's `own`."""
    unused, typed = unused_in(recipe), [key for key, _ in map(split_override, overrides)]
    found = {key: message for key, message in _written(recipe, layers, unused).items() if not _sets(typed, key)}
    found = _without(found | _typed(recipe, overrides, unused), IN_EVERY_RECIPE)
    if found and not recipe.data.path:
        found = _without(found, used_by_any(found, [merged_recipe([SOME_DATA, *layers], overrides)]))
    _refuse(_not_stored(_without(found, used_by_any(_without(found, own), fellows)), recipe))
    if recipe.retriever.is_own() and recipe.retriever.recipe not in built_in_recipes():
        retriever, files = retriever_recipe(recipe), retriever_layers(recipe)
        checked = [*dict(flatten(files[-1][1])), *IN_EVERY_RECIPE]  # the last layer is this recipe's
        _refuse(_not_stored(_without(_written(retriever, files, unused_in(retriever)), checked), retriever))


def used_by_any(keys: Collection[str], recipes: Iterable[Recipe]) -> set[str]:
    """It takes no more of `recipes` than it needs."""
    used: set[str] = set()
    for recipe in recipes if keys else ():
        unused = unused_in(recipe)
        used |= {key for key in keys if not why_unused(key, unused)}
        if len(used) == len(keys):
            break
    return used


def refuse_unused_in_evaluation(recipe: Recipe, overrides: Sequence[str]) -> None:
    """For `evaluate RUN`. What the run has stored is not in question."""
    new_data = table((True, OF_HOLDING_OUT, "no rows are held out for a model that is trained"))
    _refuse(_typed(recipe, overrides, unused_in(recipe) | new_data))


def refuse_unused_in_generation(recipe: Recipe, overrides: Sequence[str], suggesting: bool) -> None:
    """For `generate --set`."""
    family, unscored = family_of(recipe), dataclasses.replace(recipe.eval, metrics=[])
    unused = unused_by_all(dataclasses.replace(recipe, eval=unscored), family)
    unused |= optional(family, RecipeKeys).unused_in_generate(unscored, suggesting)
    unused |= table((True, OF_SCORING, "`generate` scores nothing"))
    unused.pop("data.columns", None)  # they are those of --file
    _refuse(_typed(recipe, overrides, unused))
