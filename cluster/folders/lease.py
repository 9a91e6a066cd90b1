"""One job at a time in a folder: a lock on this machine, and a lease for the others, on any storage.

A job writes its lease before it looks for another's, so of two that start together at least one sees the other.
All times are the storage's own, so the machines' clocks need not agree.
"""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.storage import LEASE, Location

RENEW_SECONDS, LAPSE_SECONDS = 3.0, 30.0


def _in_use(folder: Location) -> InputError:
    return InputError(f"output={folder} is in use by a job that is still running.")


def _lock_here(folder: Location, stack: ExitStack) -> bool:
    """Whether there is a lock. It dies with the process, but on a network disk it binds this machine alone."""
    if not folder.is_local:
        return False
    stack.callback(os.close, descriptor := os.open(folder.path, os.O_RDONLY))
    try:
        locked = lock_descriptor(descriptor, blocking=False)
    except OSError:  # this file system has no locks
        return False
    if not locked:
        raise _in_use(folder)
    return True


def _wait_for_others(lease: Location, dead_prefix: str | None, say: Callable[[str], None]) -> None:
    """Another lease is either renewed while we watch, or lapses."""
    folder, first_seen, told = lease.parent, dict[str, int](), False
    while True:
        others = {info.base_name: info.mtime_ns for info in folder.listing() if info.base_name.endswith(LEASE)}
        now = others.pop(lease.name)
        for name, renewed in list(others.items()):
            if (dead_prefix and name.startswith(dead_prefix)) or now - renewed > LAPSE_SECONDS * 1e9:
                (folder / name).remove()
                del others[name]
            elif first_seen.setdefault(name, renewed) != renewed:
                raise _in_use(folder)
        if not others:
            return
        if not told:
            say(f"Another job held {folder} in the last {LAPSE_SECONDS:.0f} seconds. Waiting to see if it lives.")
            told = True
        time.sleep(RENEW_SECONDS / 3)
        lease.write_bytes(b"")


def _renew(lease: Location, ended: threading.Event, say: Callable[[str], None]) -> None:
    while not ended.wait(RENEW_SECONDS):
        with suppress(OSError):  # storage that is full or away fails the job's own writes too
            if not lease.exists():
                say(f"Error: {lease.parent} was removed, or taken over by another job while this one was stalled.")
                os._exit(1)  # unwinding would write this job's status over the other's
            lease.write_bytes(b"")


@contextmanager
def leased(folder: Location, say: Callable[[str], None]) -> Iterator[None]:
    machine = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    lease, ended = folder / f".{machine}-{secrets.token_hex(6)}{LEASE}", threading.Event()
    with ExitStack() as stack:
        try:
            folder.make_folder()
            locked = _lock_here(folder, stack)
            lease.write_bytes(b"")
        except OSError as error:
            raise InputError(f"output={folder} cannot be made: {first_line(error)}") from error

        @stack.callback
        def give_up() -> None:
            with suppress(OSError):  # it lapses
                lease.remove()

        _wait_for_others(lease, f".{machine}-" if locked else None, say)
        (renewal := threading.Thread(target=_renew, args=(lease, ended, say), daemon=True)).start()
        stack.callback(renewal.join)
        stack.callback(ended.set)
        yield
