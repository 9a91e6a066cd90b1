"""Results as soon as they are there. Time on a GPU is dear, so no failure ends the rest."""

import multiprocessing
import os
import pkgutil
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import psutil

from data_pipeline.core.errors import first_line

Result = dict[str, Any]
Work = tuple[Any, ...]
"""`module:function`, which only its own process imports, and the arguments.

The function yields results, and before each task its name.
"""


def checked(label: Result, check: Callable[..., Result], *inputs: Any) -> Result:
    """A check that crashes has failed."""
    started = time.perf_counter()
    try:
        found = check(*inputs)
    except Exception as error:
        traceback.print_exc()
        found = {"error": first_line(error), "passed": False}
    return label | found | {"seconds": round(time.perf_counter() - started, 1)}


def _send_all(work: Work, pipe: Connection) -> None:
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    for message in pkgutil.resolve_name(work[0])(*work[1:]):
        pipe.send(message)
    pipe.send(None)


def _end(process: Any) -> None:
    """With its compilers."""
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True) if process.is_alive() else ():
            child.kill()
    process.kill()
    process.join()


def in_processes(works: Iterable[Work], seconds: float | None) -> Iterator[Result]:
    """All at once. A fault on a GPU spoils its process for good, and only a process can be stopped in time."""
    context, began = multiprocessing.get_context("spawn"), time.monotonic()
    running: dict[Any, tuple[str, Any]] = {}
    try:
        for work in works:
            ours, theirs = context.Pipe(duplex=False)
            (process := context.Process(target=_send_all, args=(work, theirs))).start()
            running[ours] = work[0], process
            theirs.close()
        while running and (ready := wait(list(running), seconds and max(began + seconds - time.monotonic(), 0))):
            for pipe in list[Any](ready):
                name, process = running[pipe]
                try:
                    message = pipe.recv()
                except EOFError:
                    message = None
                    yield {"part": name, "error": "its process died", "passed": False}
                if isinstance(message, str):
                    running[pipe] = message, process
                elif message:
                    yield message
                else:
                    process.join(10)
                    _end(running.pop(pipe)[1])
        for name, _ in running.values():
            yield {"part": name, "error": "it ran out of time", "passed": False}
    finally:
        for _, process in running.values():
            _end(process)
