"""Training and evaluating variants times seeds: each stage once, and side by side as resources allow."""

import gc
import secrets
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.scheduling.queue import WorkersFor
from cluster.runtime.scheduling.scheduler import run_jobs
from cluster.runtime.scheduling.slots import allocate
from cluster.runtime.workers import Workers
from cluster.stages.job import Job
from cluster.stages.pipeline import run_job
from cluster.study.plan import Plan, Run
from cluster.study.progress import Progress, progress_of
from data_pipeline.core.errors import RunError
from trainers.training.history import HISTORY


def finish_runs(
    plan: Plan, left: Sequence[Run], workers: Workers, parallel: int | None, keep_checkpoints: bool = False
) -> None:
    """`left` are the plan's runs that have work to do. Raises RunError once all that can finish have finished."""
    screen = workers.screen
    if finished := sum(run not in left for run in plan.runs):
        screen.say(f"{finished} of {len(plan.runs)} runs are finished already.")
    for run in [] if keep_checkpoints else [*plan.retrievers.values(), *plan.runs]:
        _drop_checkpoints(run)
    if not left:
        return
    slots = allocate(workers.session, min(parallel or len(left), len(left)))
    screen.say(f"{len(left)} run{'s' * (len(left) > 1)} to do, {slots.count} at a time.")
    with progress_of(screen, len(left)) as progress:
        queue = _RunQueue(left, progress, keep_checkpoints)
        try:
            run_jobs(queue, _run_task, workers, slots, progress.show)
        finally:
            for run in progress.running:
                _leave_status(run, "interrupted")
    if queue.failures:
        listed = "".join(f"\n  {run.label}: {reason}" for run, reason in queue.failures.items())
        raise RunError(
            f"{len(queue.failures)} of {len(left)} runs failed, so nothing is compared. "
            f"The same command tries those again, and keeps the others.{listed}"
        )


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


def _run_task(run: Run, workers_for: WorkersFor) -> Generator[Outcome, None, None]:
    """A study's `Task`: `proofmill run`, after taking another run's model if it can."""
    gc.collect()  # frees the last run's model, and ends its Lean
    screen = Screen(quiet=True)
    try:
        with screen:
            if run.model_from and run.model_from.folder.is_trained():
                _take_model(run, run.model_from.folder, screen)
            run_job(replace(Job.of(run.recipe, workers_for(screen)), with_baseline=False))
    except Exception:
        yield Outcome(False, screen.warnings)  # a warning may explain the failure
        raise
    yield Outcome(True, screen.warnings)


def _drop_checkpoints(run: Run) -> None:
    if run.folder.is_trained():
        (run.folder.root / "checkpoints").remove()


def _leave_status(run: Run, status: str, error: str | None = None) -> None:
    """For a run whose process ended before it could say so."""
    if run.folder.exists() and run.folder.record()["status"] == "running":
        run.folder.update(status=status, error=error)


class _RunQueue:
    """A study's `Queue`."""

    def __init__(self, runs: Sequence[Run], progress: Progress, keep_checkpoints: bool) -> None:
        self._progress, self._keep_checkpoints = progress, keep_checkpoints
        self._waiting, self._calling = list(runs), {run for run in runs if run.recipe.model.is_served()}
        self.failures: dict[Run, str] = {}

    def next_job(self) -> Run | None:
        while run := next((run for run in self._waiting if not self._must_wait(run)), None):
            self._waiting.remove(run)
            self._progress.start(run)
            if (source := run.source) not in self.failures or source.folder.is_trained():
                return run
            self.fail(run, f"It needs a run that failed ({source.label}).")
        return None

    def _must_wait(self, run: Run) -> bool:
        running = self._progress.running
        if run.source in (*self._waiting, *running):
            return True
        # Limits on requests hold for one run.
        if run in self._calling and not self._calling.isdisjoint(running):
            return True
        # The first reader of a retriever puts what it retrieves in the cache, and then writes its manifest.
        readers = (other for other in running if run.retriever and other.retriever is run.retriever)
        return any(not (other.folder.root / "data.json").exists() for other in readers)

    def progress(self, run: Run) -> tuple[str, ...]:
        return tuple(map(str, (run.folder.root / "checkpoints").children()))

    def record(self, run: Run, outcome: Outcome) -> bool:
        self._progress.warn(run, outcome.warnings)
        if outcome.finished:
            if not self._keep_checkpoints:
                _drop_checkpoints(run)
            self._progress.end(run)
        return not outcome.finished

    def fail(self, run: Run, reason: str) -> None:
        _leave_status(run, "failed", reason)
        if (log := run.folder.log).exists() and str(log) not in reason:
            reason += f" The log is {log}"
        self.failures[run] = reason
        self._progress.end(run, reason)
