"""A recipe of any kind, with every key resolved."""

from collections.abc import Sequence
from dataclasses import dataclass

from cluster.config.loading import load_recipe
from cluster.config.recipes import as_document, experiment_in, recipe_layers, to_yaml
from cluster.config.settings import Recipe
from data_pipeline.core.documents import Tree


@dataclass(frozen=True)
class Resolved:
    command: str
    """`run`, `search` or `study`."""
    document: Tree
    yaml: str
    """A recipe that means the same and extends nothing."""
    recipes: list[Recipe]
    """The run's, the one that the search starts from, or each variant's."""


def resolve(recipe: str, overrides: Sequence[str]) -> Resolved:
    kind = experiment_in(recipe_layers(recipe), overrides)
    if kind == "study":
        from cluster.study.loading import load_study, resolved, study_yaml

        study = load_study(recipe, overrides)
        return Resolved(kind, resolved(study), study_yaml(study), list(study.variants.values()))
    if kind == "search":
        from cluster.search.plan import load_plan

        plan = load_plan(recipe, overrides)
        return Resolved(kind, plan.as_document(), to_yaml(plan.as_document()), [plan.start])
    loaded = load_recipe(recipe, overrides)
    return Resolved("run", as_document(loaded), to_yaml(loaded), [loaded])
