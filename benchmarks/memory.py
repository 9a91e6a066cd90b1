"""The peak of memory that some work adds: on a GPU what torch allocates, and elsewhere what is resident."""

import gc
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")

GIVING_BACK = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "0"}
"""In a process that starts with this environment, freed memory stops being resident."""


def resident(field: str = "VmHWM") -> int:
    """Of this process, in bytes. By default its peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def added_by(work: Callable[[], Result], on_gpu: bool) -> tuple[Result, int]:
    gc.collect()
    if on_gpu:
        from torch import cuda

        cuda.reset_peak_memory_stats()
        before = cuda.memory_allocated()
        return work(), cuda.max_memory_allocated() - before
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    before = resident("VmRSS")
    return work(), resident() - before
