"""A recipe's paths, made absolute so that every worker and every later launch finds the same files."""

import copy

from cluster.recipes import built_in_recipes
from cluster.settings import Recipe
from data_pipeline.settings import FILE_KEYS
from data_pipeline.sources import absolute_path
from data_pipeline.storage import Location
from evaluators.checkers.settings import LeanSettings
from trainers.settings import SCRATCH


def is_model_folder(name: str) -> bool:
    return name != SCRATCH and Location.of(name).is_folder()


def cache_of(recipe: Recipe) -> Location:
    """Beside the run by default, so that it is on storage that all workers share."""
    own = recipe.cluster.cache
    return Location.of(own) if own else Location.of(recipe.output).parent / ".proofmill-cache"


def with_absolute_paths(recipe: Recipe) -> Recipe:
    recipe = copy.deepcopy(recipe)
    data, model = recipe.data, recipe.model
    recipe.output = str(Location.of(recipe.output))
    for key in FILE_KEYS:
        setattr(data, key, (path := getattr(data, key)) and str(Location.of(path)))
    choice = recipe.retriever
    choice.run = choice.run and str(Location.of(choice.run))
    if choice.recipe and choice.recipe not in built_in_recipes():
        choice.recipe = str(Location.of(choice.recipe))
    data.path, data.valid_path, data.test_path = (
        path and absolute_path(path) for path in (data.path, data.valid_path, data.test_path)
    )
    for extra in data.extra_train:
        extra.path = absolute_path(extra.path)
        extra.target_path = extra.target_path and str(Location.of(extra.target_path))
    if recipe.eval.corpus:
        recipe.eval.corpus = str(Location.of(recipe.eval.corpus))
    recipe.eval.theory = recipe.eval.theory and str(Location.of(recipe.eval.theory))
    if model.init_from:
        model.init_from = str(Location.of(model.init_from))
    for lean in (recipe.eval.lean, getattr(model, "lean", None)):
        if isinstance(lean, LeanSettings) and lean.project:
            lean.project = str(Location.of(lean.project))
    model.make_paths_absolute()
    if is_model_folder(model.name) and not getattr(model, "endpoint", None):
        model.name = str(Location.of(model.name))
    return recipe
