"""One trial: the training of `proofmill run`, paused at each rung to be measured."""

import gc
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from cluster.runtime.console import Screen
from cluster.runtime.scheduling.queue import WorkersFor
from cluster.search.plan import Plan
from cluster.search.strategy import Measurement
from cluster.stages.job import Job
from cluster.stages.pipeline import ready_to_train
from cluster.stages.train import train, training_job
from data_pipeline.core.errors import InputError
from evaluators.reports.search.document import Trial
from trainers.training.job import MODEL, PAUSED, finite


@dataclass(frozen=True)
class TrialTask:
    """A search's `Task`. It trains a trial from its next rung on."""

    plan: Plan
    rungs: Sequence[int]
    fingerprint: str
    """Of the starting recipe's validation rows."""
    retriever: str | None
    """A trained run that all trials share."""

    def __call__(self, trial: Trial, workers_for: WorkersFor) -> Generator[Measurement, None, None]:
        gc.collect()  # frees the last trial's model, and ends its Lean
        started, plan, run = time.monotonic(), self.plan, self.plan.folder.trial(trial["id"])
        recipe = plan.shared(plan.recipe(trial["params"], run.root))
        recipe.retriever.run = recipe.retriever.run or self.retriever
        with (
            Screen(quiet=True) as screen,
            ready_to_train(job := Job.of(recipe, workers_for(screen), until="train")) as (data, tracker),
        ):
            training = training_job(job, data)
            if plan.objective.fingerprint(training) != self.fingerprint:
                raise InputError(
                    "Its values change the validation rows or their tokens, so its objective cannot be compared."
                )
            pauses = [plan.steps_for(recipe, steps) for steps in self.rungs[:-1]]
            for pause in [*pauses, None][len(trial["curve"]) :]:
                train(job, data, tracker, pause_at=pause)
                ended = run.is_trained()
                steps = run.training()["steps"] if ended or pause is None else pause
                model = run.model if ended else run.root / PAUSED / MODEL
                value = plan.objective.measure(training, model, recipe.eval, job.workers)
                (run.root / PAUSED).remove()
                tracker.summarise({"objective": finite(value), f"objective_at/{steps}": finite(value)})
                if ended:
                    break
                yield Measurement(steps, value, False, time.monotonic() - started)
                started = time.monotonic()
        yield Measurement(steps, value, True, time.monotonic() - started)
