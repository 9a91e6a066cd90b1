"""The two ways into a job: a recipe, or a trained run with changes."""

from collections.abc import Sequence
from typing import Any

from cluster.api import Stage
from cluster.config.key_check import refuse_unused_in_evaluation
from cluster.config.paths import with_absolute_paths
from cluster.config.recipes import split_override
from cluster.config.settings import Recipe
from cluster.folders.run import RunFolder, differences, is_within
from cluster.runtime.console import Screen
from cluster.runtime.session import Session
from cluster.runtime.workers import OnRay, Workers
from cluster.stages.job import Job
from data_pipeline.core.errors import InputError
from data_pipeline.core.settings import FILE_KEYS, DataSettings

ASSEMBLY_KEYS = (
    *("subset", "corpus", "parallel", "valid_path", "test_path", "extra_train", *FILE_KEYS),
    *("revision", "valid_revision", "test_revision"),
    *("valid_fraction", "test_fraction", "valid_rows", "test_rows", "near_copy", "version"),
)
"""How the training corpus was put together, which says nothing about a new one."""


def run_recipe(recipe: Recipe, until: Stage) -> dict[str, Any]:
    recipe = with_absolute_paths(recipe)
    with Screen() as screen, Session.of(recipe, screen) as session:
        return Job(recipe, screen, OnRay(session, screen)).run(until)


def evaluate_run(address: str, overrides: Sequence[str], workers: Workers | None = None) -> dict[str, Any]:
    """With `workers`, all runs in this process."""
    run = RunFolder.trained(address)
    stored, recipe = run.recipe(), with_absolute_paths(run.recipe(overrides))
    keys = [split_override(override)[0] for override in overrides]
    if "output" in keys:
        raise InputError(f"output cannot be set here: the scores go into {run.root}/eval.")
    changed = differences(stored, recipe)
    if fixed := [key for key in changed if not is_within(key, ["data"])]:
        raise InputError(
            f"{fixed[0]} is fixed once a run is trained. Only data.*, eval.*, cluster.* and wandb.* can change."
        )
    if "data.path" in keys:
        for key in ASSEMBLY_KEYS:
            if f"data.{key}" not in keys:
                setattr(recipe.data, key, getattr(DataSettings(), key))
    elif changed:
        raise InputError(f"{next(iter(changed))} can change only together with data.path, for new data.")
    refuse_unused_in_evaluation(recipe, overrides)
    with Screen() as screen, Session.of(recipe, screen) as session:
        job = Job(recipe, screen, workers or OnRay(session, screen))
        return job.evaluate_new_data(stored) if "data.path" in keys else job.evaluate_own_data(stored)
