"""Where work runs: in this process or on Ray. Also its progress, its log and W&B."""

from collections.abc import Iterator
from contextlib import contextmanager

stream_claims = 0


@contextmanager
def claimed_streams() -> Iterator[None]:
    """For the command and for Ray's actors, whose process is ours: in the block, a `Screen` logs all output."""
    global stream_claims
    stream_claims += 1
    try:
        yield
    finally:
        stream_claims -= 1
