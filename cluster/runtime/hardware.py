"""The memory that a job's workers have: on the nodes that are there, or on a card that the user names."""

import math
import subprocess
from contextlib import suppress
from dataclasses import dataclass

import psutil

from cluster.runtime.nodes import ANSWER_SECONDS, on_each_node
from cluster.runtime.placement import Placement, workers_that_fit
from cluster.runtime.session import Session
from data_pipeline.core.errors import InputError

GIB = 1 << 30
CARDS = {
    **{"t4": 15, "v100-16": 16, "v100-32": 32, "a10": 22, "l4": 22, "rtx-3090": 24, "rtx-4090": 24},
    **{"l40s": 44, "a100-40": 40, "a100-80": 80, "h100": 79, "h200": 140},
}
"""In GiB."""
WITHOUT_BF16 = ("t4", "v100-16", "v100-32")
LARGEST_CARD = "288"
"""Stands in for one that is not known, so that nothing is refused that some card could hold."""
GPUS_PER_NODE = 8
# The rest is for CUDA's context, NCCL's buffers, and gaps between the allocator's blocks.
USABLE_SHARE, RESERVED_BYTES = 0.9, GIB


def gib(count: float) -> str:
    return f"{count / GIB:,.1f} GiB" if count >= GIB else f"{count / (1 << 20):,.0f} MiB"


@dataclass(frozen=True)
class Hardware:
    device: str
    workers: int
    workers_on_a_node: int
    device_bytes: float
    """A GPU's memory, or a CPU worker's share of its node's."""
    host_bytes: float = math.inf
    """A worker's share of main memory, if it is known."""
    has_bf16: bool = True

    @classmethod
    def named(cls, card: str, device: str, workers: int, on_a_node: int | None = None) -> "Hardware":
        try:
            size = CARDS.get(card := card.strip().lower()) or float(card.removesuffix("gib").removesuffix("gb"))
        except ValueError:
            size = math.nan
        if not 0 < size < 100_000:
            raise InputError(
                f"--card {card}: give its memory in GiB, as in --card 48, or one of {', '.join(CARDS)}."
            )
        together = min(workers, on_a_node or GPUS_PER_NODE)
        device = "cpu" if device == "cpu" else "cuda"
        return cls(device, workers, together, int(size * GIB), has_bf16=card not in WITHOUT_BF16)

    @property
    def usable_bytes(self) -> float:
        return self.device_bytes * USABLE_SHARE - RESERVED_BYTES

    @property
    def unit(self) -> str:
        return "GPU" if self.device == "cuda" else "CPU worker"

    def precision(self, asked: str) -> str:
        suited = "fp32" if self.device == "cpu" else "bf16" if self.has_bf16 else "fp16"
        return suited if asked == "auto" else asked

    def __str__(self) -> str:
        return f"{self.workers} {self.unit}{'s' * (self.workers > 1)}"


def memory_of_this_node() -> tuple[float, int]:
    """Its largest GPU's, and its own. nvidia-smi sees GPUs that Ray hides from a task, and starts no CUDA."""
    card = math.inf
    with suppress(OSError, ValueError, subprocess.SubprocessError):  # a card with unified memory gives no number
        query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
        card = max(map(int, subprocess.check_output(query, timeout=ANSWER_SECONDS).split())) << 20
    return card, psutil.virtual_memory().total + psutil.swap_memory().total


def hardware_of(session: Session, place: Placement) -> Hardware:
    """Where nodes differ, or do not answer, it errs on the large side."""
    nodes = session.nodes(session.settings)
    answers = (
        [memory_of_this_node()] if session.private else on_each_node(memory_of_this_node, ANSWER_SECONDS).values()
    )
    found = [answer if isinstance(answer, tuple) else (math.inf, math.inf) for answer in answers]
    largest = sorted((host for _, host in found), reverse=True)[: place.workers]
    card = max((card for card, _ in found if card < math.inf), default=float(LARGEST_CARD) * GIB)
    host = sum(largest) / place.workers
    together = min(place.workers, max(workers_that_fit([node], place.device, place.cpus) for node in nodes))
    return Hardware(place.device, place.workers, together, card if place.gpus else host, host)
