"""The stages in order, and the two ways into them: a recipe, or a trained run with changes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cluster.config.key_check import refuse_unused_in_evaluation
from cluster.config.paths import with_absolute_paths
from cluster.config.recipes import split_override
from cluster.config.settings import Recipe
from cluster.config.trees import is_within
from cluster.folders.revisions import Revisions
from cluster.folders.run import RunFolder, differences
from cluster.runtime.tracking import Tracker
from cluster.runtime.workers import open_workers
from cluster.stages import Result, Stage
from cluster.stages.evaluate import evaluate
from cluster.stages.job import Data, Job
from cluster.stages.plan import make_plan, plan_training
from cluster.stages.prepare import own_retriever_recipe, prepare
from cluster.stages.report import report, result_of
from cluster.stages.train import train
from data_pipeline.core.errors import InputError
from data_pipeline.core.settings import FILE_KEYS, DataSettings
from evaluators.reports.tables import number

ASSEMBLY_KEYS = (
    *("subset", "corpus", "parallel", "valid_path", "test_path", "extra_train", *FILE_KEYS),
    *("revision", "valid_revision", "test_revision"),
    *("valid_fraction", "test_fraction", "valid_rows", "test_rows", "near_copy", "version"),
)
"""How the training corpus was put together, which says nothing about a new one."""


def run_job(job: Job) -> Result:
    """Each stage skips what the run folder already holds, and what lies beyond `job.until`."""
    if plan := make_plan(job):
        with job.launch(plan) as tracker:
            if plan.data:
                _obtain_retriever(job, plan.data)
                data = prepare(job, plan.data)
                train(job, data, tracker)
                evaluate(job, data)
            report(job, tracker)
    return result_of(job)


@contextmanager
def ready_to_train(job: Job) -> Iterator[tuple[Data, Tracker]]:
    """Prepare, and hold the run folder for a caller that trains in stretches."""
    plan = plan_training(job)
    assert plan.data
    with job.launch(plan) as tracker:
        _obtain_retriever(job, plan.data)
        yield prepare(job, plan.data), tracker


def _obtain_retriever(job: Job, data: Data) -> None:
    """If the examples wait for one: a copy of a finished run, or a job of its own inside this run's folder."""
    choice, own = job.recipe.retriever, job.folder.retriever
    if choice.run and not own.is_trained():
        own.copy_of(RunFolder(choice.run))
    elif not (choice.run or data.examples):
        job.screen.say(f"The retriever, {choice.recipe}:", "bold")
        result = run_job(Job.of(own_retriever_recipe(job), job.workers, nested=True))
        for split, scores in result["scores"].items():
            figures = (f"{name} {number(entry['value'])}" for name, entry in scores["metrics"].items())
            job.screen.say(f"On {split}: {', '.join(figures)}.")
        job.screen.say("The model that reads what it retrieves:", "bold")


def run_recipe(recipe: Recipe, until: Stage = "evaluate") -> Result:
    with open_workers(recipe := with_absolute_paths(recipe)) as workers:
        return run_job(Job.of(recipe, workers, until))


def evaluate_run(address: str, overrides: Sequence[str]) -> Result:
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
    with open_workers(recipe) as workers:
        recipe = (revisions := Revisions.of(run)).pin(recipe)
        new = "data.path" in keys
        return run_job(Job(recipe, workers, "evaluate", revisions.commits, trained_with=stored, is_new_data=new))
