"""What the scheduler is given: a queue that chooses the jobs, and a task that does one."""

from collections.abc import Callable, Generator, Hashable
from typing import Protocol, TypeVar

from cluster.runtime.console import Screen
from cluster.runtime.workers import Workers

Job = TypeVar("Job")
Report = TypeVar("Report")
Report_contra = TypeVar("Report_contra", contravariant=True)
WorkersFor = Callable[[Screen], Workers]
Task = Callable[[Job, WorkersFor], Generator[Report, None, None]]
"""Runs in a slot, from where the job last stopped. It waits at each report, and is closed to stop the job."""

TICK_SECONDS = 1.0


class Queue(Protocol[Job, Report_contra]):
    """Stays in the driver."""

    def next_job(self) -> Job | None:
        """One that may start now. If there is none and none is running, the queue is done."""

    def record(self, job: Job, report: Report_contra, /) -> bool:
        """Returns whether the job goes on."""

    def fail(self, job: Job, reason: str, /) -> None: ...

    def progress(self, job: Job, /) -> Hashable:
        """How far it has come. A job whose process dies is restarted `cluster.max_restarts` times from each."""
