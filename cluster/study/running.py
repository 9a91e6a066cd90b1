"""Training and evaluating variants times seeds: each stage once, and side by side as resources allow."""

import sys
from collections.abc import Sequence
from contextlib import closing

from cluster.config.recipes import family_of
from cluster.runtime.console import Screen
from cluster.runtime.session import Session
from cluster.runtime.slots import share_out
from cluster.runtime.workers import Workers
from cluster.study.plan import Plan, Run, Variant
from cluster.study.progress import Progress, progress_of
from cluster.study.rehearsal import unfinished_runs
from cluster.study.runners import OneByOne, Outcome, Runner, SideBySide
from data_pipeline.core.errors import RunError
from data_pipeline.core.storage import Location

__all__ = ["Variant", "carry_out", "train_variants"]


def train_variants(
    variants: Sequence[Variant],
    seeds: Sequence[int],
    output: Location,
    session: Session,
    screen: Screen,
    parallel: int | None = None,
    workers: Workers | None = None,
) -> dict[str, list[str]]:
    """Each variant's evaluated runs, in the order of `seeds`, or a single one if the seed cannot change it.

    With `workers`, all runs in this process. Raises InputError before anything trains, and RunError once every
    run that can finish has finished.
    """
    plan = Plan(variants, seeds, output)
    carry_out(plan, unfinished_runs(plan, session, screen, workers), session, screen, parallel, workers)
    return plan.folders()


def carry_out(
    plan: Plan,
    left: Sequence[Run],
    session: Session,
    screen: Screen,
    parallel: int | None = None,
    workers: Workers | None = None,
    keep_checkpoints: bool = False,
) -> None:
    """`left` are the runs of the plan that have work to do."""
    if finished := sum(run not in left for run in plan.runs):
        screen.say(f"{finished} of {len(plan.runs)} runs are finished already.")
    for run in [] if keep_checkpoints else [*plan.retrievers, *plan.runs]:
        _drop_checkpoints(run)
    if not left:
        return
    most = min(parallel or len(left), len(left))
    runner: Runner = OneByOne(workers) if workers else SideBySide(session, share_out(session, most))
    screen.say(f"{len(left)} run{'s' * (len(left) > 1)} to do, {runner.room} at a time.")
    with progress_of(screen, len(left)) as progress:
        failures = _Schedule(left, runner, progress, keep_checkpoints).run()
    if failures:
        listed = "".join(f"\n  {run.label}: {reason}" for run, reason in failures.items())
        raise RunError(
            f"{len(failures)} of {len(left)} runs failed, so nothing is compared. "
            f"The same command tries those again, and keeps the others.{listed}"
        )


def _drop_checkpoints(run: Run) -> None:
    if run.folder.is_trained():
        (run.folder.root / "checkpoints").remove()


class _Schedule:
    def __init__(self, runs: Sequence[Run], runner: Runner, progress: Progress, keep_checkpoints: bool) -> None:
        self.runner, self.progress, self.keep_checkpoints = runner, progress, keep_checkpoints
        self.waiting, self.calling = list(runs), {run for run in runs if family_of(run.recipe).calls_a_server()}
        self.running: list[Run] = []
        self.failures: dict[Run, str] = {}

    def run(self) -> dict[Run, str]:
        """The runs that failed, and why."""
        try:
            with closing(self.runner):
                while self.waiting or self.running:
                    self._start_what_can()
                    self.progress.show(self.running)
                    for run, outcome in self.runner.ended() if self.running else ():
                        self.running.remove(run)
                        self._end(run, outcome)
        finally:
            for run in self.running:
                _leave_status(run, "interrupted")
        return self.failures

    def _start_what_can(self) -> None:
        for run in list(self.waiting):
            if len(self.running) == self.runner.room:
                return
            if self._must_wait(run):
                continue
            self.waiting.remove(run)
            if (source := run.source) in self.failures and not source.folder.is_trained():
                self._end(run, Outcome(f"It needs a run that failed ({source.label})."))
            else:
                self.running.append(run)
                self.runner.start(run)

    def _must_wait(self, run: Run) -> bool:
        if run.source in (*self.waiting, *self.running):
            return True
        # Limits on requests hold for one run.
        if run in self.calling and not self.calling.isdisjoint(self.running):
            return True
        # The first reader of a retriever puts what it retrieves in the cache, and then writes its manifest.
        fellows = (other for other in self.running if run.retriever and other.retriever is run.retriever)
        return any(not (other.folder.root / "data.json").exists() for other in fellows)

    def _end(self, run: Run, outcome: Outcome) -> None:
        if outcome.error:
            print(f"{run.label}:\n{outcome.trace}", file=sys.stderr)  # into the study's own log
            _leave_status(run, "failed", outcome.error)
            if (log := run.folder.log).exists() and str(log) not in outcome.error:
                outcome.error += f" The log is {log}"
            self.failures[run] = outcome.error
        elif not self.keep_checkpoints:
            _drop_checkpoints(run)
        self.progress.end(run, outcome)


def _leave_status(run: Run, status: str, error: str | None = None) -> None:
    """For a run whose process ended before it could say so."""
    if run.folder.exists() and run.folder.record()["status"] == "running":
        run.folder.update(status=status, error=error)
