"""From a recipe's name and overrides to a `Recipe` that has passed every check."""

import os
from collections.abc import Sequence

from cluster.config.key_check import refuse_unused
from cluster.config.recipes import checked_recipe, experiment_in, recipe_layers
from cluster.config.settings import Recipe
from data_pipeline.core.errors import InputError


def load_recipe(recipe: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Recipe:
    """A built-in recipe or a YAML file, over those it extends and under `key=value` overrides, checked."""
    layers = recipe_layers(recipe)
    if kind := experiment_in(layers, overrides):
        raise InputError(f"{os.fspath(recipe)} has a `{kind}` section. Run it with `proofmill {kind}`.")
    refuse_unused(loaded := checked_recipe(layers, overrides), layers, overrides)
    return loaded
