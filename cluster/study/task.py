"""One run of a study, in a slot: `proofmill run`, after taking another run's model if it can."""

import gc
import secrets
from collections.abc import Generator
from dataclasses import dataclass

from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.scheduling.queue import WorkersFor
from cluster.stages.job import Job
from cluster.stages.pipeline import run_job
from cluster.study.plan import Run
from trainers.training.history import HISTORY


@dataclass(frozen=True)
class Outcome:
    finished: bool
    warnings: list[str]


def _take_model(run: Run, source: RunFolder, screen: Screen) -> None:
    folder = run.folder
    with folder.locked(screen.say):
        if not folder.is_trained():
            # What marks it as trained comes last, so a copy that a kill cuts short is made again.
            folder.begin(run.recipe, {})
            for name in ("data.json", HISTORY):
                if (source.root / name).exists():
                    (folder.root / name).upload((source.root / name).fetch())
            if source.retriever.is_trained():
                folder.retriever.copy_of(source.retriever)
            folder.copy_of(source)
        if folder.record()["wandb_id"] == source.record()["wandb_id"]:
            folder.update(wandb_id=secrets.token_hex(6))


def run_task(run: Run, workers_for: WorkersFor) -> Generator[Outcome, None, None]:
    """A study's `Task`."""
    gc.collect()  # frees the last run's model, and ends its Lean
    screen = Screen(quiet=True)
    try:
        with screen:
            if run.model_from and run.model_from.folder.is_trained():
                _take_model(run, run.model_from.folder, screen)
            run_job(Job.of(run.recipe, workers_for(screen)))
    except Exception:
        yield Outcome(False, screen.warnings)  # a warning may explain the failure
        raise
    yield Outcome(True, screen.warnings)
