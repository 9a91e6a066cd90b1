"""How a job's training loops and its driver talk: events one way, and notice of preemption the other.

A loop that has notice saves a checkpoint after its step. If its node is being drained it then dies, and is started
again as after any loss. If the driver has had Ctrl-C or SIGTERM, it waits for the driver to end the job.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray._private.state import state as ray_state

from cluster.runtime.interruption import SAVING, Deferral
from trainers.training.events import Event

POLL_SECONDS = 0.5
SILENT_SECONDS = 20
"""A loop that has not called for so long is dead, and is not waited for."""
TERMINATED, DRAINED = "terminated", "drained"


class _Switchboard:
    """`loop` is a name that the workers of one launch share."""

    def __init__(self) -> None:
        self._events: dict[str, list[object]] = defaultdict(list)
        self._drained: set[str] = set()
        self._unsaved: dict[str, float] = {}
        self._terminated = False

    def put(self, loop: str, event: object) -> None:
        self._events[loop].append(event)

    def take(self, loop: str) -> list[object]:
        return self._events.pop(loop, [])

    def notice(self, loop: str, node: str, has_steps: bool) -> str | None:
        if has_steps:
            self._unsaved[loop] = time.monotonic()
        if node in ray_state.get_draining_nodes():
            self._drained.add(loop)
        return TERMINATED if self._terminated else DRAINED if loop in self._drained else None

    def leave(self, loop: str) -> None:
        self._unsaved.pop(loop, None)

    def terminate(self) -> bool:
        """Whether every loop has saved."""
        self._terminated = True
        return all(time.monotonic() - heard > SILENT_SECONDS for heard in self._unsaved.values())


def switchboard() -> Any:
    """The job's. The driver asks first, so that it lives on the driver's node, and as long."""
    context = ray.get_runtime_context()
    kind: Any = ray.remote(num_cpus=0)(_Switchboard)
    here = {"ray.io/node-id": context.get_node_id()}
    return kind.options(name=f"proofmill-{context.get_job_id()}", get_if_exists=True, label_selector=here).remote()


class Watch:
    """One worker's ear. Its polling costs a step nothing."""

    def __init__(self, board: Any, loop: str) -> None:
        self._board, self._loop, self._ended = board, loop, threading.Event()
        self._has_steps = self._obeyed = False
        self._notice: str | None = None
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def _poll(self) -> None:
        node = ray.get_runtime_context().get_node_id()
        with suppress(ray.exceptions.RayError):  # the driver is gone, and so soon is this worker
            while not self._ended.wait(POLL_SECONDS):
                self._notice = ray.get(self._board.notice.remote(self._loop, node, self._has_steps))

    def stops_after(self, event: Event) -> bool:
        if event["event"] != "step":
            return False
        self._has_steps, self._obeyed = True, bool(self._notice)
        return self._obeyed

    @property
    def is_drained(self) -> bool:
        return self._notice == DRAINED

    def __enter__(self) -> "Watch":
        self._thread.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        if not self._has_steps:
            return
        ray.get(self._board.leave.remote(self._loop))
        if self._obeyed and not kind:
            if self._notice == TERMINATED:
                threading.Event().wait()
            os._exit(0)


@contextmanager
def saving_on_signal(board: Any, say: Callable[[str], None]) -> Iterator[None]:
    """In the driver. Ctrl-C and SIGTERM have their usual effect once every loop has saved."""
    ended = threading.Event()

    def wait_for_loops() -> None:
        with suppress(ray.exceptions.RayError):
            if not ray.get(board.terminate.remote()):
                say(SAVING)
                while not (ended.wait(POLL_SECONDS) or ray.get(board.terminate.remote())):
                    pass
        deferral.release()

    # A handler can run inside another call to Ray, so it makes none.
    with Deferral(threading.Thread(target=wait_for_loops, daemon=True).start) as deferral:
        try:
            yield
        finally:
            ended.set()
