"""Before anything trains: every check that a run would make, and its data put in the cache."""

import copy
import functools

from cluster.folders.run import differences
from cluster.runtime.placement import Placement
from cluster.runtime.scheduling.slots import allocate
from cluster.runtime.workers import Workers
from cluster.stages.job import Job
from cluster.stages.plan import make_plan
from cluster.study.plan import Plan, Run, about
from data_pipeline.core.errors import InputError


class _BeforeSlots(Workers):
    """Prepares with the whole cluster, for a job that will train in one slot of it."""

    @functools.cached_property
    def _of_a_slot(self) -> Placement:
        return allocate(self.session, 1).placement

    def placement(self) -> Placement:
        return self._of_a_slot


def _check_folder(run: Run) -> None:
    folder = run.folder
    if not folder.exists():
        return
    if (task := folder.record()["task"]) != run.recipe.eval.task_name():
        # Its predictions would be in another folder of eval/ than those of a new run.
        raise InputError(f"{folder.root} is a run of the task {task}. Choose another output for this task.")
    remedy = f"Choose another output, rename the variant, or remove {folder.root.parent}."
    folder.refuse_changes(differences(folder.recipe(), run.recipe), remedy)


def unfinished_runs(plan: Plan, workers: Workers) -> list[Run]:
    """Those with work left, retrievers first. Raises InputError for one that could not start."""
    workers = _BeforeSlots(workers.session, workers.screen)
    passed: set[tuple[str, bool]] = set()

    def has_work(run: Run, is_retriever: bool = False) -> bool:
        folder, recipe = run.folder, copy.deepcopy(run.recipe)
        if not folder.root.exists():
            if (run.variant, is_retriever) in passed:
                return True  # the seed changes no check, and no prepared data
            passed.add((run.variant, is_retriever))
        _check_folder(run)
        if run.retriever and not (folder.exists() or run.retriever.folder.is_trained()):
            recipe.retriever.run = None
        return make_plan(Job.of(recipe, workers)) is not None

    left: list[Run] = []
    retrievers: dict[Run, bool] = {}
    for run in plan.runs:
        with about(run.variant):
            if not has_work(run):
                continue
            left.append(run)
            needed = run.retriever and not (run.model_from or run.folder.retriever.is_trained())
            if needed and run.retriever and run.retriever not in retrievers:
                retrievers[run.retriever] = has_work(run.retriever, is_retriever=True)
    return [run for run, is_left in retrievers.items() if is_left] + left
