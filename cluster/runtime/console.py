"""What the user sees while a job works, and the job's log."""

import math
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from pathlib import Path
from typing import Self, TextIO

from rich import progress
from rich.console import Console
from rich.text import Text

from cluster import runtime
from data_pipeline.core.errors import StorageError
from data_pipeline.core.storage import Location

SECONDS_BETWEEN_LINES = 15


class _Lasting(Console):
    def on_broken_pipe(self) -> None:
        """Ctrl-C also ends a `tee` that reads the progress, and the job has yet to save. Rich would exit."""
        self.quiet = True


class Bar:
    """Progress and time left: a live bar on a terminal, and a line now and then in a file."""

    def __init__(self, live: progress.Progress, title: str, total: int | None) -> None:
        live.add_task(title, total=total, note="")
        self._live, self._task, self._printed = live, live.tasks[0], time.monotonic()

    def update(self, done: int, total: int | None = None, note: str = "") -> None:
        task, console = self._task, self._live.console
        self._live.update(task.id, completed=done, total=total or None)
        parts = [f"{done:,}/{task.total:,}" if task.total else f"{done:,}", note]
        if seconds := task.time_remaining:  # rich takes the pace from the first advance on, so without start-up
            parts.append(f"{timedelta(seconds=seconds)} left")
        self._live.update(task.id, note=(status := ", ".join(filter(None, parts))))
        if not console.is_terminal and time.monotonic() - self._printed > SECONDS_BETWEEN_LINES:
            console.print(Text(f"{task.description}: {status}"), soft_wrap=True)
            self._printed = time.monotonic()


class Screen:
    """A job's messages and progress, on standard error, and its log. A Python caller's streams are left alone."""

    def __init__(self, quiet: bool = False) -> None:
        """If it is `quiet`, as for one run among many, its messages go to its log."""
        self.warnings: list[str] = []
        self._quiet, self._stack = quiet, ExitStack()
        self._destination: Location | None = None

    def __enter__(self) -> Self:
        self._log = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="proofmill-"))) / "log"
        self._log.touch()
        self._redirects = runtime.stream_claims > 0
        stream = self._stack.enter_context(self._redirected()) if self._redirects else sys.stderr
        self.console: Console = _Lasting(file=stream, highlight=False, quiet=self._quiet, force_jupyter=False)
        return self

    @contextmanager
    def _redirected(self) -> Iterator[TextIO]:
        """Gives the real standard error. Libraries print from C++ and children too, so descriptors are moved."""
        sys.stdout.flush()
        sys.stderr.flush()
        real = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        # Not closed: libraries keep the stream that they first see.
        log, terminal = (os.fdopen(n, "w", buffering=1, closefd=False, errors="replace") for n in (2, real[2]))
        self._point_at_log()
        try:
            with redirect_stdout(log), redirect_stderr(log):
                yield terminal
        finally:
            for stream in (log, terminal):
                with suppress(OSError):  # a full disk
                    stream.flush()
            for descriptor, saved in real.items():
                os.dup2(saved, descriptor)
                os.close(saved)

    def _point_at_log(self) -> None:
        with self._log.open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)

    def log_to(self, file: Location) -> None:
        """Move the log, with what it holds so far, to the end of `file`."""
        log = Path(file.path) if file.is_local else self._log.with_name("whole")
        if not file.is_local and file.exists():
            file.download(log)
        with self._log.open("rb") as early, log.open("ab") as whole:
            shutil.copyfileobj(early, whole)
        self._log, self._destination = log, file
        if self._redirects:
            self._point_at_log()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._stack:
            if error and kind is not GeneratorExit:
                self.log("The job ended early.\n" + "".join(traceback.format_exception(error)))
            if self._destination and not self._destination.is_local:
                with suppress(OSError, StorageError):  # or it would hide the error that ended the job
                    self._destination.upload(self._log)

    def log(self, text: str) -> None:
        with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as log:  # a full disk
            print(text, file=log)

    def say(self, message: str, style: str = "") -> None:
        if self._quiet:
            self.log(message)
        self.console.print(Text(message, style), soft_wrap=True)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self.say(f"Warning: {message}", "yellow")

    @contextmanager
    def bar(self, title: str, total: int | None = None) -> Iterator[Bar]:
        columns = (
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.fields[note]}", markup=False),
        )
        with progress.Progress(
            *columns,
            console=self.console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=math.inf,  # a shard may take longer than rich's 30 seconds
            redirect_stdout=False,
            redirect_stderr=False,
            disable=self._quiet or not self.console.is_terminal,
        ) as live:
            yield Bar(live, title, total)
