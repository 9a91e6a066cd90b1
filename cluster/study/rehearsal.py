"""Before anything trains: every check that a run would make, and its data put in the cache."""

import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NoReturn

from cluster.config.settings import Recipe
from cluster.folders.run import differences
from cluster.runtime.console import Screen
from cluster.runtime.placement import Placement, usable_cores
from cluster.runtime.pool import Pool
from cluster.runtime.scoring import HereOrPool
from cluster.runtime.session import Session
from cluster.runtime.slots import share_out
from cluster.runtime.workers import OnRay, Workers
from cluster.stages.job import Job
from cluster.study.plan import Plan, Run, about
from data_pipeline.core.errors import InputError
from data_pipeline.core.shards import Mapper


class _WorkLeft(Exception):
    pass


class _Rehearsal(Job):
    """A job that ends where it would first write to its folder."""

    def _launch(self, recipe: Recipe, hashes: Mapping[str, str]) -> NoReturn:
        raise _WorkLeft


@dataclass(frozen=True)
class _BeforeSlots(OnRay):
    """Prepares with the whole cluster, for a job that will train in one slot of it."""

    of_a_slot: Callable[[], Placement]

    def placement(self) -> Placement:
        return self.of_a_slot()

    def pool(self, title: str, for_model: bool = False) -> Mapper:
        pool = Pool(self.session, self.screen, title, for_model)
        return pool if for_model or self.session.settings.address else HereOrPool(pool, usable_cores())


def _check_folder(run: Run) -> None:
    folder = run.folder
    if not folder.exists():
        return
    if (task := folder.record()["task"]) != run.recipe.eval.task:
        # Its predictions would be in another folder of eval/ than those of a new run.
        raise InputError(f"{folder.root} is a run of eval.task={task}. Choose another output for this task.")
    if changed := differences(folder.recipe(), run.recipe):
        key, (old, new) = next(iter(changed.items()))
        raise InputError(
            f"{folder.root} holds a different run: {key} is {old!r} there and {new!r} here. "
            f"Choose another output, rename the variant, or remove {folder.root.parent}."
        )


def unfinished_runs(plan: Plan, session: Session, screen: Screen, workers: Workers | None = None) -> list[Run]:
    """Those with work left, retrievers first. Raises InputError for one that could not start."""
    workers = workers or _BeforeSlots(session, screen, functools.cache(lambda: share_out(session, 1).placement))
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
        try:
            _Rehearsal(recipe, screen, workers).run("evaluate")
        except _WorkLeft:
            return True
        return False

    left: list[Run] = []
    retrievers: dict[Run, bool] = {}
    for run in plan.runs:
        with about(run.variant):
            if not has_work(run):
                continue
            left.append(run)
            needed = run.retriever and not (run.donor or run.folder.retriever.is_trained())
            if needed and run.retriever and run.retriever not in retrievers:
                retrievers[run.retriever] = has_work(run.retriever, is_retriever=True)
    return [run for run, is_left in retrievers.items() if is_left] + left
