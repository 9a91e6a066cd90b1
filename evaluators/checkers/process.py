"""One Lean process, which answers a line of JSON with another, within limits of time and memory."""

import json
import os
import select
import subprocess
import tempfile
import time
import weakref
from typing import IO, Any

import psutil

from data_pipeline.core.errors import InputError
from evaluators.checkers.toolchain import Toolchain

START_SECONDS = 600  # Mathlib, from a cold network disk
WATCH_SECONDS = 0.02


class StuckError(Exception):
    """Lean did not answer in time."""


class DiedError(Exception):
    """Lean ended, or outgrew its memory."""


def _end(process: "subprocess.Popen[bytes]", owner: int, pipes: list[int], log: IO[bytes]) -> None:
    if os.getpid() == owner:  # a forked copy must leave the process to its parent
        process.kill()
        process.wait()
    for pipe in pipes:
        os.close(pipe)
    log.close()


class LeanProcess:
    """Nothing is ever written to the lifeline. Lean exits when that pipe closes, however its parent ends."""

    def __init__(self, toolchain: Toolchain, memory_mb: int) -> None:
        self.owner, self._memory_mb = os.getpid(), memory_mb
        folders = (toolchain.compiled_worker(), *toolchain.libraries)
        (requests, self._requests), (self._answers, answers), (lifeline, held) = os.pipe(), os.pipe(), os.pipe()
        theirs = requests, answers, lifeline
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  it lasts as long as the process
        with tempfile.TemporaryFile("w+", encoding="utf-8") as program:
            program.writelines(f"import {module}\n" for module in ("Proofmill.Worker", *toolchain.imports))
            program.write("#proofmill_serve " + " ".join(f'"/dev/fd/{pipe}"' for pipe in theirs))
            program.seek(0)
            self._process = subprocess.Popen(
                [toolchain.lean, "--threads=1", "--stdin"],
                stdin=program,
                stdout=self._log,
                stderr=self._log,
                pass_fds=theirs,
                env=os.environ | {"LEAN_PATH": os.pathsep.join(map(str, folders))},
                start_new_session=True,  # Ctrl-C is for the parent
            )
        for pipe in theirs:
            os.close(pipe)
        os.set_blocking(self._requests, False)
        self.pid = self._process.pid
        ours = [self._requests, self._answers, held]
        self.close = weakref.finalize(self, _end, self._process, self.owner, ours, self._log)
        try:
            self.modules = frozenset(self._exchange(b"", START_SECONDS))
        except (StuckError, DiedError) as error:
            raise InputError(f"{toolchain.describe(False)} does not start. {error}") from error

    def ask(self, request: Any, seconds: float) -> Any:
        return self._exchange(json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n", seconds)

    def _exchange(self, unsent: bytes, seconds: float) -> Any:
        """Any failure ends the process, so that no answer can go to a later question."""
        deadline, answer = time.monotonic() + seconds, b""
        try:
            while not answer.endswith(b"\n"):
                watched = select.poll()
                watched.register(*((self._requests, select.POLLOUT) if unsent else (self._answers, select.POLLIN)))
                if not watched.poll(1000 * WATCH_SECONDS):
                    self._check_limits(deadline, seconds)
                elif unsent:
                    unsent = unsent[os.write(self._requests, unsent) :]
                elif more := os.read(self._answers, 1 << 16):
                    answer += more
                else:
                    raise BrokenPipeError
            return json.loads(answer)
        except BaseException as error:
            self._log.seek(0)
            said = self._log.read(500).decode(errors="replace").strip()
            self.close()
            if isinstance(error, BrokenPipeError | psutil.NoSuchProcess):
                raise DiedError(f"Lean ended with status {self._process.returncode}. {said}".strip()) from error
            raise

    def _check_limits(self, deadline: float, seconds: float) -> None:
        memory = psutil.Process(self.pid).memory_info()
        if memory.rss - getattr(memory, "shared", 0) > self._memory_mb << 20:
            raise DiedError(f"Lean took more than {self._memory_mb:,} MB of memory (memory_mb).")
        if time.monotonic() > deadline:
            raise StuckError(f"Lean took more than {seconds:g} seconds (timeout_seconds).")
