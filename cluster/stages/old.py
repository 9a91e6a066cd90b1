"""TEMPORARY: the earlier entry points, until search and study have moved."""

import copy
from contextlib import contextmanager
from typing import Any

from cluster.stages.job import Job
from cluster.stages.pipeline import ready_to_train, run_job
from cluster.stages.plan import make_plan
from cluster.stages.train import training_job


class OldJob:
    def __init__(self, kind: Any, recipe: Any, screen: Any, workers: Any, nested: bool = False) -> None:
        self.kind, self.recipe, self.workers, self.nested = kind, recipe, copy.copy(workers), nested
        vars(self.workers)["screen"] = screen

    def run(self, until: Any) -> Any:
        job = Job.of(self.recipe, self.workers, until, self.nested)
        return run_job(job) if self.kind is Job else make_plan(job) and self.kind._launch(None, None, None)

    @contextmanager
    def ready_to_train(self) -> Any:
        job = Job.of(self.recipe, self.workers, "train", self.nested)
        self.folder, self.family, self.retrieves = job.folder, job.family, job.retrieves
        with ready_to_train(job) as (data, tracker):
            tracker.old = job, data  # type: ignore[attr-defined]
            yield training_job(job, data), tracker
