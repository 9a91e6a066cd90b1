"""Ctrl-C and SIGTERM: training saves a checkpoint first, and the user is told how to go on."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

SAVING = "Saving a checkpoint after this step. To stop at once, press Ctrl-C now."
RESUMING = "Interrupted. To resume from the last checkpoint or finished shard, run the same command again."


class Deferral:
    """Holds back the first Ctrl-C or SIGTERM until `release`, or the block's end. A second Ctrl-C is not held.

    Outside the main thread it does nothing. `on_signal` can run inside any other call, so it must do little.
    """

    def __init__(self, on_signal: Callable[[], None]) -> None:
        self.held: int | None = None
        self._on_signal, self._released = on_signal, False
        is_main = threading.current_thread() is threading.main_thread()
        usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
        self._usual = {number: found for number, found in usual.items() if found not in (signal.SIG_IGN, None)}

    def begin(self) -> Self:
        for number in self._usual:
            signal.signal(number, self._hear)
        return self

    __enter__ = begin

    def _hear(self, number: int, _: object) -> None:
        if self.held is None:
            self.held = number
            self._on_signal()
        elif self._released or number == signal.SIGINT:  # a scheduler may send SIGTERM twice
            self._let_through()

    def release(self) -> None:
        """From any thread."""
        self._released = True
        if number := self.held:
            os.kill(os.getpid(), number)

    def _let_through(self) -> None:
        usual, number, self._usual, self.held = self._usual, self.held, {}, None
        for item in usual.items():
            signal.signal(*item)
        if number:
            signal.raise_signal(number)

    def __exit__(self, *_: object) -> None:
        self._let_through()


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        with suppress(BrokenPipeError):
            print(RESUMING, file=sys.stderr)
        raise
