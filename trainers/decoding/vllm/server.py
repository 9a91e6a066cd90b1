"""One vLLM server on loopback, which lasts no longer than the process that started it."""

import http.client
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from data_pipeline.core.errors import InputError, RunError, first_line, printable
from trainers.decoding.endpoint import MAX_REPLY_BYTES
from trainers.decoding.vllm import guard
from trainers.decoding.vllm.settings import SERVE, VllmSettings

HOST = "127.0.0.1"
OLDEST = (0, 10, 2)
"""The first release that returns token ids."""
POLL_SECONDS, LOG_BYTES = 0.1, 1 << 18
_ENVIRONMENT = {
    **dict.fromkeys(("VLLM_NO_USAGE_STATS", "DO_NOT_TRACK", "HF_HUB_OFFLINE", "NO_COLOR"), "1"),
    "VLLM_HOST_IP": HOST,  # where its workers listen to each other
    "VLLM_MAX_STOP_STRINGS": "1024",
}
# Another environment's Python must not find this one's packages, nor its workers join this job's process group.
_NOT_INHERITED = re.compile(
    r"(?i:\w+_proxy)|PYTHON(PATH|HOME)|MASTER_(ADDR|PORT)|(LOCAL_)?(RANK|WORLD_SIZE)|HF_TOKEN|RAY_AUTH_TOKEN"
)
_ERROR = re.compile(r"\b[\w.]*(?:Error|Exception|error): .*")
_CONSEQUENCE = re.compile(r"root cause|See stack trace|EngineDeadError|initialization failed")


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    return inherited | _ENVIRONMENT | dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), loopback)


def cause_in(log: str) -> str:
    """The last error, short of those in which one of vLLM's processes only says that another failed."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [(n, found[0]) for n, line in enumerate(lines) if (found := _ERROR.search(line))]
    errors = [(n, error) for n, error in errors if not _CONSEQUENCE.search(error)] or errors
    if not errors:
        return printable(lines[-1][:500]) if lines else "It wrote nothing."
    number, error = errors[-1]
    if "validation error" in error:  # pydantic gives the reason on the next lines
        error = " ".join([error, *lines[number + 1 : number + 3]])
    return printable(error[:800])


def installed_version(settings: VllmSettings) -> str:
    """Raises InputError unless the command runs, and is recent enough."""
    command, shown = [*settings.words()[0], "--version"], f"eval.vllm.command={settings.command}"
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=_environment(),
            timeout=settings.timeout_seconds,
        )
    except FileNotFoundError as error:
        hint = " If it is in another environment, set that key: it is never read from a run folder."
        raise InputError(
            f"{shown} is not installed.{hint * (settings.command == VllmSettings.command)}"
        ) from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{shown} does not run: {first_line(error)}.") from error
    found = re.search(r"^(\d+)\.(\d+)\.(\d+)\S*$", done.stdout, re.MULTILINE)
    if done.returncode or not found:
        raise InputError(f"{shown} does not tell its version: {cause_in(done.stdout + done.stderr).rstrip('.')}.")
    if tuple(map(int, found.groups())) < OLDEST:
        raise InputError(f"{shown} is vLLM {found[0]}, and {'.'.join(map(str, OLDEST))} or later is needed.")
    return found[0]


def _stop(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:  # a forked copy must leave the server to its parent
        process.communicate()


class Server:
    def __init__(self, settings: VllmSettings, arguments: Callable[[Path], Sequence[str]]) -> None:
        """Returns once it answers. `arguments` gives the model and its flags, and may write in a folder."""
        scratch, self._key = Path(tempfile.mkdtemp(prefix="proofmill-vllm-")), secrets.token_hex(32)
        self._log, (program, own_flags) = scratch / "log", settings.words()
        # A port that is bound but does not listen is given to nobody else who asks for a free one.
        with socket.socket() as reserved:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind((HOST, 0))
            self.port: int = reserved.getsockname()[1]
            try:
                model, *flags = arguments(scratch)
                # The last of two flags counts, so the user's can change the share of memory, and none of the rest.
                command = [*program, SERVE, model, "--gpu-memory-utilization", "0.85", *own_flags, *flags]
                command += ["--host", HOST, "--port", str(self.port), "--disable-uvicorn-access-log"]
                with self._log.open("wb") as log:
                    self._process = subprocess.Popen(
                        [sys.executable, "-I", "-S", guard.__file__, str(scratch), *command],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=log,
                        env=_environment() | {"VLLM_API_KEY": self._key},
                        start_new_session=True,
                    )
            except BaseException:
                shutil.rmtree(scratch)
                raise
            self.close = weakref.finalize(self, _stop, self._process, os.getpid())
            try:
                self._wait(settings.timeout_seconds)
            except BaseException:
                self.close()
                raise

    def _wait(self, seconds: float) -> None:
        deadline, remedy = time.monotonic() + seconds, "eval.engine=transformers generates without it."
        while self._process.poll() is None:
            with suppress(OSError, http.client.HTTPException):
                if self.ask("/v1/models", seconds=min(seconds, 5))[0] == 200:
                    return
            if time.monotonic() > deadline:
                limit = f"eval.vllm.timeout_seconds={seconds:g}"
                raise RunError(f"vLLM did not start within {limit}. {self.last_words()} {remedy}")
            time.sleep(POLL_SECONDS)
        raise RunError(f"vLLM did not start. {self.last_words()} {remedy}")

    def ask(self, path: str, body: Any = None, seconds: float | None = None) -> tuple[int, str]:
        """A connection serves one request, so none is used just as the server closes it for being idle."""
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=seconds)) as connection:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read(MAX_REPLY_BYTES).decode(errors="replace")
            return response.status, content.replace(self._key, "[key]")

    def last_words(self) -> str:
        log = b""
        with suppress(FileNotFoundError), self._log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_BYTES))
            log = file.read()
        cause = cause_in(log.decode(errors="replace").replace(self._key, "[key]")).rstrip(".")
        ended = "" if (status := self._process.poll()) is None else f"It ended with status {status}. "
        return f"{ended}Its log says: {cause}."
