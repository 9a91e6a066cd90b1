"""One Lean process, which answers a line of JSON with another, within limits of time and memory."""

import json
import os
import secrets
import subprocess
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

import psutil

from data_pipeline.core.errors import InputError
from evaluators.checkers.lean.toolchain import Toolchain

START_SECONDS = 600  # Mathlib, from a cold network disk
WATCH_SECONDS = 0.02
SAID_BYTES = 500


class StuckError(Exception):
    """Lean did not answer in time."""


class DiedError(Exception):
    """Lean ended, or outgrew its memory."""


def _end(process: "subprocess.Popen[bytes]", owner: int, requests: IO[bytes]) -> None:
    if os.getpid() == owner:  # a forked copy must leave the process to its parent
        process.kill()
        process.wait()
    with suppress(OSError):  # what a dead process did not read
        requests.close()


def _listen(output: IO[bytes], mark: bytes, answers: "SimpleQueue[bytes]", said: bytearray) -> None:
    """In a thread, since Windows cannot wait for a pipe with a limit of time. An empty answer is the end."""
    with output:
        for line in output:
            if answer := line.partition(mark)[2]:
                answers.put(answer)
            else:
                said += line[: SAID_BYTES - len(said)]
    answers.put(b"")


class LeanProcess:
    """Lean exits when its input closes, however its parent ends.

    Its answers follow a random mark, so nothing that a library or a statement prints can pass for one.
    """

    def __init__(self, toolchain: Toolchain, memory_mb: int) -> None:
        self.owner, self._memory_mb, mark = os.getpid(), memory_mb, secrets.token_hex()
        self._answers, self._said = SimpleQueue[bytes](), bytearray()
        folders = (toolchain.compiled_worker(), *toolchain.libraries)
        imports = "".join(f"import {module}\n" for module in ("Proofmill.Worker", *toolchain.imports))
        with tempfile.TemporaryDirectory() as folder:
            (program := Path(folder, "Serve.lean")).write_text(f'{imports}#proofmill_serve "{mark}"', "utf-8")
            self._process = process = subprocess.Popen(
                [toolchain.lean, "--threads=1", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"LEAN_PATH": os.pathsep.join(map(str, folders))},
                start_new_session=True,  # Ctrl-C is for the parent
            )
            assert process.stdin
            self.pid, self._requests = process.pid, process.stdin
            self.close = weakref.finalize(self, _end, process, self.owner, process.stdin)
            listened = process.stdout, mark.encode(), self._answers, self._said
            threading.Thread(target=_listen, args=listened, daemon=True).start()
            try:
                self.modules = frozenset(self._exchange(b"", START_SECONDS))
            except (StuckError, DiedError) as error:
                raise InputError(f"{toolchain.describe(False)} does not start. {error}") from error

    def ask(self, request: Any, seconds: float) -> Any:
        return self._exchange(json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n", seconds)

    def _exchange(self, request: bytes, seconds: float) -> Any:
        """Any failure ends the process, so that no answer can go to a later question."""
        deadline, answer = time.monotonic() + seconds, None
        try:
            self._requests.write(request)
            self._requests.flush()
            while answer is None:
                try:
                    answer = self._answers.get(timeout=WATCH_SECONDS)
                except Empty:
                    self._check_limits(deadline, seconds)
            if not answer.endswith(b"\n"):
                raise BrokenPipeError
            return json.loads(answer)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | psutil.NoSuchProcess):
                said = self._said.decode(errors="replace").strip()
                raise DiedError(f"Lean ended with status {self._process.returncode}. {said}".strip()) from error
            raise

    def _check_limits(self, deadline: float, seconds: float) -> None:
        memory = psutil.Process(self.pid).memory_info()
        if memory.rss - getattr(memory, "shared", 0) > self._memory_mb << 20:
            raise DiedError(f"Lean took more than {self._memory_mb:,} MB of memory (memory_mb).")
        if time.monotonic() > deadline:
            raise StuckError(f"Lean took more than {seconds:g} seconds (timeout_seconds).")
