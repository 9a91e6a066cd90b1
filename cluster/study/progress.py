"""What the user sees while runs go on. It is read from their folders, so the runs need not report."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from cluster.folders.run import RunFolder
from cluster.runtime.console import SECONDS_BETWEEN_LINES, Screen
from cluster.stages.manifest import data_warnings
from cluster.study.plan import Run
from data_pipeline.core.errors import printable, some_of
from trainers.training.history import HISTORY

TAIL_BYTES = 8192


def _stage(folder: RunFolder) -> str:
    if folder.is_trained():
        return "evaluating"
    with suppress(OSError, IndexError, ValueError), (folder.root / HISTORY).open() as file:
        file.seek(max(0, file.size() - TAIL_BYTES))
        line = json.loads(file.read().split(b"\n")[-2])
        return f"step {line['step']:,}, loss {line['loss']:.4f}"
    return "starting"


def _since(start: float) -> str:
    return str(timedelta(seconds=round(time.monotonic() - start)))


class Progress:
    """A line for each run that ends. Those that are running are in a live table, or in a line now and then."""

    def __init__(self, screen: Screen, live: Live | None, total: int) -> None:
        self._screen, self._live, self._total = screen, live, total
        self.running: dict[Run, float] = {}
        """With the time at which each started."""
        self._with_known_data: set[Run] = set()
        self._warned: set[str] = set()
        self._done, self._failed, self._printed = 0, 0, time.monotonic()

    def start(self, run: Run) -> None:
        self.running[run] = time.monotonic()

    def show(self) -> None:
        now, running = time.monotonic(), self.running
        for run in running:
            if run not in self._with_known_data and (file := run.folder.root / "data.json").exists():
                self._with_known_data.add(run)
                self.warn(run, data_warnings(file.read_json()))
        tally = f"{self._done - self._failed} of {self._total} runs done"
        tally += f", {self._failed} failed" * bool(self._failed)
        if self._live:
            table = Table.grid(padding=(0, 2))
            for run, started in running.items():
                cells = printable(run.label), _since(started), _stage(run.folder)
                table.add_row("", *map(Text, cells))
            self._live.update(Group(Text(tally, "bold"), table), refresh=True)
        elif running and now - self._printed > SECONDS_BETWEEN_LINES:
            self._printed, stages = now, [f"{run.label} ({_stage(run.folder)})" for run in running]
            self._screen.say(printable(f"{tally}. Running: {some_of(stages, 8)}."))

    def end(self, run: Run, error: str | None = None) -> None:
        self._done += 1
        self._failed += bool(error)
        took = _since(self.running.pop(run))
        news = f"failed: {error}" if error else f"finished in {took}."
        self._screen.say(printable(f"[{self._done}/{self._total}] {run.label} {news}"), "red" * bool(error))

    def warn(self, run: Run, warnings: Sequence[str]) -> None:
        """Each warning once, for the first run that has it."""
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._screen.warn(printable(f"{run.variant}: {warning}"))


@contextmanager
def progress_of(screen: Screen, total: int) -> Iterator[Progress]:
    console = screen.console
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False)
    with live if console.is_terminal and not console.is_dumb_terminal else nullcontext() as shown:
        yield Progress(screen, shown, total)
