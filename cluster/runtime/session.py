"""A job's connection to Ray: to the user's cluster, or to a private one that lasts as long as the job."""

import functools
import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import psutil

from cluster.config.paths import shared_folders
from cluster.config.settings import ClusterSettings, Recipe
from cluster.runtime.console import Screen
from cluster.runtime.nodes import check_nodes
from cluster.runtime.placement import Node, Placement, place, this_machine
from data_pipeline.core import user_code
from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.storage import Location
from trainers.modeling.process_state import temporarily

CONNECT_SECONDS = 10
_found: list[dict[str, str]] = []
"""For each open session, the environment from before the first."""


def environment(values: Mapping[str, str]) -> AbstractContextManager[None]:
    return temporarily(os.environ, **values)


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Libraries set variables that a caller must not inherit. The last of several threads' jobs resets them."""
    _found.append(_found[0] if _found else dict(os.environ))
    try:
        yield
    finally:
        before = _found.pop()
        if not _found:
            for name in os.environ.keys() - before.keys():
                del os.environ[name]
            os.environ.update(before)


@contextmanager
def _handler_restored(number: signal.Signals, meanwhile: signal.Handlers | None = None) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.getsignal(number)
    if meanwhile is not None:
        signal.signal(number, meanwhile)
    try:
        yield
    finally:
        signal.signal(number, handler)


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Children keep the block. A scheduler signals every process, and Ray must last until the job has saved."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@functools.cache
def _token() -> str:
    # Ray reads the token once in a process, so every private cluster of this process has the same one.
    return secrets.token_hex(32)


def _job_config() -> Any:
    """Ray would put the working folder first on its workers' path, where a user's `trainers/` would hide ours."""
    from ray.job_config import JobConfig

    return None if Path.cwd() in (Path(entry).resolve() for entry in sys.path) else JobConfig(_client_job=True)


class Session:
    """Ray starts when the first stage needs it, so a job that can do without never pays for it."""

    def __init__(
        self, settings: ClusterSettings, screen: Screen | None = None, shared: Mapping[str, Location] | None = None
    ) -> None:
        """`shared` are the folders that every node must see, by their keys."""
        self.settings, self._screen, self._shared = settings, screen, shared
        self._stack, self._deferral = ExitStack(), ExitStack()
        self._started = False
        self._board: Any = None

    @classmethod
    def of(cls, recipe: Recipe, screen: Screen) -> Self:
        return cls(recipe.cluster, screen, shared_folders(recipe))

    def _say(self, message: str) -> None:
        if self._screen:
            self._screen.say(message)

    def __enter__(self) -> Self:
        self._stack.enter_context(_environment_kept())
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._deferral.close()
        finally:
            # Another Ctrl-C must not cut the clean-up short.
            with _handler_restored(signal.SIGINT, meanwhile=signal.SIG_IGN):
                self._stack.close()

    def _inherited(self) -> bool:
        """Whether the calling program has connected to Ray itself."""
        return "ray" in sys.modules and not self._started and bool(sys.modules["ray"].is_initialized())

    @functools.cached_property
    def private(self) -> bool:
        return not self.settings.address and not self._inherited()

    @functools.cached_property
    def placement(self) -> Placement:
        return place(self.settings, self.nodes(self.settings), self.private)

    def nodes(self, settings: ClusterSettings, jobs: int = 1) -> list[Node]:
        """Once an autoscaler has added what it can for up to so many jobs with these settings."""
        if self.private:
            return [this_machine(settings)]
        self.start()
        from cluster.runtime.capacity import grown_nodes

        return grown_nodes(settings, jobs, self._say)

    def switchboard(self) -> Any:
        """From now on, Ctrl-C and SIGTERM let training save first."""
        if self._board is not None:
            return self._board
        self.start()
        import ray

        from cluster.runtime.switchboard import saving_on_signal, switchboard

        board = self._board = switchboard()
        if threading.current_thread() is threading.main_thread() and not ray.get_runtime_context().get_actor_id():
            self._stack.callback(ray.kill, board)
            self._deferral.enter_context(saving_on_signal(board, self._say))
        return board

    def start(self) -> None:
        if self._started:
            return
        # Ray's own handler aborts the process 3 seconds after SIGTERM, in the middle of the clean-up.
        with _handler_restored(signal.SIGTERM):
            if self.private:
                self._start_private()
            elif self.settings.address and not self._inherited():
                self._connect(self.settings.address)
                if self._shared is not None and len(sys.modules["ray"].nodes()) > 1:
                    check_nodes(self._shared, self._say)
        from ray import cloudpickle

        cloudpickle.register_pickle_by_value(user_code.FILES)
        self._started = True

    def _connect(self, address: str) -> None:
        try:
            if address != "auto":
                if "://" in address:
                    raise ValueError("give the head's host:port, or `auto` on a node. From afar, use `submit`")
                # Ray would retry a dead address for many minutes.
                parts = urlsplit(f"//{address}")
                socket.create_connection((parts.hostname, parts.port or 6379), CONNECT_SECONDS).close()
            import ray

            self._stack.callback(ray.shutdown)
            ray.init(address=address, logging_level=logging.WARNING, job_config=_job_config())
        except Exception as error:
            raise InputError(f"cluster.address={address}: cannot connect: {first_line(error)}") from error

    def _start_private(self) -> None:
        # Not under TMPDIR if that is long: Ray's socket paths must fit in 107 bytes.
        base = tempfile.gettempdir() if len(tempfile.gettempdir()) < 20 else "/tmp"
        scratch = Path(self._stack.enter_context(tempfile.TemporaryDirectory(None, "pm-", base, True)))
        # Ray's head asks the cloud metadata addresses where it runs, whatever its settings, unless the home
        # folder has this file. So its own processes get a private home, and the workers get the real one back.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
        private = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to 127.0.0.1, on Linux too
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback
            "RAY_AUTH_TOKEN": _token(),
            "RAY_COLOR_PREFIX": "0",
            # Ray Train says this every few seconds when there is no dashboard.
            "RAY_DEDUP_LOGS_SKIP_REGEX": "Failed to query Ray Train Controller actor state",
            "TRITON_CACHE_DIR": os.environ.get("TRITON_CACHE_DIR", str(scratch / "triton")),
        }
        self._stack.enter_context(environment(private))
        import ray

        machine, real_home = this_machine(self.settings), str(Path.home())
        earlier = set(psutil.Process().children())
        started: set[psutil.Process] = set()
        self._stack.callback(_stop, started)
        try:
            with environment({"HOME": str(scratch)}), _sigterm_blocked():
                ray.init(
                    address="local",
                    num_cpus=int(machine["CPU"]),
                    num_gpus=int(machine["GPU"]),
                    include_dashboard=False,
                    logging_level=logging.WARNING,
                    runtime_env={"env_vars": {"HOME": real_home}},
                    job_config=_job_config(),
                    _temp_dir=str(scratch),
                )
        finally:
            started |= set(psutil.Process().children()) - earlier


def _stop(started: set[psutil.Process]) -> None:
    """Shut the private cluster down, and see that the processes which it started, and only those, are gone."""
    import ray

    family = set(started)
    for process in started:
        with suppress(psutil.NoSuchProcess):
            family.update(process.children(recursive=True))
    ray.shutdown()
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(list(family), timeout=3)
