"""A line of JSON for each result, as soon as it is there. Time on a GPU is dear, so no failure ends the rest."""

import argparse
import json
import multiprocessing
import pkgutil
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil
import torch

from data_pipeline.core.errors import first_line
from data_pipeline.core.storage import Location

Result = dict[str, Any]
Work = tuple[Any, ...]
"""`module:function`, which only its own process imports, and the arguments.

The function yields results, and before each task its name.
"""

GPU_SECONDS = 540
"""With the installation and the imports, that is under 10 minutes."""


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


class Record:
    """The results of a command: printed, and written to its file, one by one."""

    def __init__(self, parser: argparse.ArgumentParser, command: str) -> None:
        parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
        parser.add_argument("--output", type=Path, default=Path(f"build/{command}.json"))
        parser.add_argument(
            "--seconds", type=float, help=f"The time limit. On a GPU the default is {GPU_SECONDS}."
        )
        self.arguments, self._began = parser.parse_args(), time.monotonic()
        self.on_gpu = self.arguments.device == "cuda"
        if self.on_gpu and not torch.cuda.is_available():
            parser.error(f"there is no GPU here. The CPU form is `make {command} DEVICE=cpu`.")
        self.device = torch.device("cuda", 0) if self.on_gpu else torch.device("cpu")
        self.about = {
            "device": torch.cuda.get_device_name(0) if self.on_gpu else "CPU",
            "torch": torch.__version__,
        }
        self.results: list[Result] = []
        print("Device: {device}, torch {torch}".format(**self.about), flush=True)

    def seconds_until(self, share: float) -> float | None:
        """Until this share of the time limit has passed. So a part has the time that earlier ones left over."""
        limit = self.arguments.seconds or (GPU_SECONDS if self.on_gpu else None)
        return limit and max(self._began + share * limit - time.monotonic(), 0)

    def keep(self, results: Iterable[Result]) -> None:
        for result in results:
            print(json.dumps(result), flush=True)
            self.results.append(result)
            Location.of(self.arguments.output).write_json({**self.about, "results": self.results})
