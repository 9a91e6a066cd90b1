"""One trial: the training of `proofmill run`, paused at each rung to be measured."""

import dataclasses
import gc
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from cluster.config.settings import Recipe
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.workers import Workers
from cluster.search.plan import Plan
from cluster.search.records import Measurement, Trial
from cluster.stages.job import Job
from cluster.stages.train import train
from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from trainers.training.job import MODEL, PAUSED, finite


def trial_folder(output: Location, trial: Trial) -> Location:
    return output / "trials" / trial.id


@dataclass(frozen=True)
class Training:
    """A `Climb`."""

    plan: Plan
    rungs: Sequence[int]
    fingerprint: str
    """Of the starting recipe's validation rows."""
    retriever: str | None
    """A trained run that all trials share."""

    def _recipe(self, trial: Trial) -> Recipe:
        recipe = self.plan.shared(self.plan.recipe(trial.params, trial_folder(self.plan.output, trial)))
        recipe.retriever.run = recipe.retriever.run or self.retriever
        return recipe

    def __call__(
        self, trial: Trial, workers_with: Callable[[Screen], Workers]
    ) -> Generator[Measurement, None, None]:
        gc.collect()  # frees the last trial's model, and ends its Lean
        started, recipe, objective = time.monotonic(), self._recipe(trial), self.plan.objective
        run = RunFolder(recipe.output)
        with Screen() as screen, Job(recipe, screen, workers := workers_with(screen)).ready_to_train() as ready:
            job, tracker = ready
            if objective.fingerprint(job) != self.fingerprint:
                raise InputError(
                    "Its values change the validation rows or their tokens, so its objective cannot be compared."
                )
            pauses = [self.plan.steps_for(recipe, steps) for steps in self.rungs[:-1]]
            for pause in [*pauses, None][len(trial.curve) :]:
                train(dataclasses.replace(job, pause_at=pause), workers, screen, tracker)
                ended = run.is_trained()
                steps = run.training()["steps"] if ended or pause is None else pause
                value = objective.measure(
                    job, run.model if ended else run.root / PAUSED / MODEL, recipe.eval, workers
                )
                (run.root / PAUSED).remove()
                tracker.summarise({"objective": finite(value), f"objective_at/{steps}": finite(value)})
                if ended:
                    break
                yield Measurement(steps, value, False, time.monotonic() - started)
                started = time.monotonic()
        yield Measurement(steps, value, True, time.monotonic() - started)
