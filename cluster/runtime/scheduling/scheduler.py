"""Runs a queue's jobs in slots: in this process if there is one slot of one worker, and else on Ray Tune."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from cluster.runtime.scheduling.queue import TICK_SECONDS, Job, Queue, Report, Task
from cluster.runtime.scheduling.slots import Slots
from cluster.runtime.session import Session
from cluster.runtime.workers import Workers
from data_pipeline.core.errors import reason_of


def run_jobs(
    queue: Queue[Job, Report], task: Task[Job, Report], driver: Workers, slots: Slots, on_tick: Callable[[], None]
) -> None:
    """`on_tick` is called about once a second, and never during a call to the queue."""
    with Session(slots.settings, driver.screen) as session:
        if slots.count == 1 and (workers := Workers(session, driver.screen)).in_process:
            return run_in_process(queue, task, workers, on_tick)
    driver.session.switchboard()
    from cluster.runtime.scheduling.tune import run_on_tune  # Ray reads its settings when it is imported

    run_on_tune(queue, task, slots, on_tick)


def run_in_process(
    queue: Queue[Job, Report], task: Task[Job, Report], workers: Workers, on_tick: Callable[[], None]
) -> None:
    while (job := queue.next_job()) is not None:
        with closing(task(job, lambda screen: Workers(workers.session, screen))) as reports:
            while True:
                try:
                    with _ticking(on_tick):
                        report = next(reports)
                except Exception as error:
                    workers.screen.log(traceback.format_exc())
                    queue.fail(job, reason_of(error))
                    break
                if not queue.record(job, report):
                    break


@contextmanager
def _ticking(on_tick: Callable[[], None]) -> Iterator[None]:
    def tick() -> None:
        on_tick()
        while not ended.wait(TICK_SECONDS):
            on_tick()

    ended, thread = threading.Event(), threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
