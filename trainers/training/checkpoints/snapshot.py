"""Getting a worker's share out of the tensors that the next update will change."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from trainers.training.checkpoints.shares import Piece, chunks_of

HOST_MEMORY_SHARE = 0.25
"""Of what is free. The allocator of pinned memory rounds up to powers of two, so it may take twice this."""
CGROUP = Path("/sys/fs/cgroup")


def free_host_bytes() -> int:
    """Within a container's limit, which psutil does not see."""
    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # with no limit, the file is missing or says "max"
        limit, used = (int((CGROUP / f"memory.{name}").read_text()) for name in ("max", "current"))
        counts = dict(map(str.split, (CGROUP / "memory.stat").read_text().splitlines()))
        cached = sum(int(counts.get(kind, 0)) for kind in ("active_file", "inactive_file"))
        free = min(free, max(limit - used + cached, 0))
    return free


def room_for_a_copy(device: torch.device) -> int:
    """In bytes. On a CPU the state itself fills the host's memory, and the disk's cache is as fast as a copy."""
    if device.type != "cuda":
        return 0
    return int(free_host_bytes() * HOST_MEMORY_SHARE / torch.cuda.device_count())


class Snapshot:
    """Made by the training thread, right after an update, and read by another while the next passes run.

    As much as there is `room` for is copied to the host at once. The rest is written from where it lies.
    """

    def __init__(self, device: torch.device, room: int) -> None:
        self.released = threading.Event()
        """Set when the tensors may change."""
        self._room = room
        self._stream = None
        if device.type == "cuda":
            self._stream = torch.cuda.Stream(device)
            self._stream.wait_stream(torch.cuda.current_stream(device))  # the update may still be running

    def _copy(self, chunk: torch.Tensor) -> torch.Tensor:
        copy = torch.empty(len(chunk), dtype=chunk.dtype, device="cpu", pin_memory=self._stream is not None)
        return copy.copy_(chunk, non_blocking=True)

    def chunks(self, pieces: Sequence[Piece]) -> Iterator[torch.Tensor]:
        """On the host, in order, as they are stored. The calling thread keeps the side stream."""
        chunks = chunks_of(pieces)
        sizes = itertools.accumulate(chunk.nbytes for chunk, _ in reversed(chunks))
        in_place = sum(size > self._room for size in sizes)
        if self._stream:
            # Not the context manager: on leaving, it would touch GPU 0, where a new thread starts.
            torch.cuda.set_device(self._stream.device)
            torch.cuda.set_stream(self._stream)
        copies = deque((self._copy(chunk), dtype) for chunk, dtype in chunks[in_place:])
        if self._stream:
            self._stream.synchronize()
        yield from (chunk.cpu().to(dtype) for chunk, dtype in chunks[:in_place])
        self.released.set()
        while copies:
            copy, dtype = copies.popleft()
            yield copy.to(dtype)
