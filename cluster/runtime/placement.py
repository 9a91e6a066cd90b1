"""How many workers a job has, and what each takes. A request that can never be met is refused."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from cluster.config.settings import ClusterSettings
from data_pipeline.core.errors import InputError

# Two workers can share a core; more would only wait for each other.
LEAST_CPU_SHARE = 0.5
WAITING = "Waiting for the cluster"

Node = Mapping[str, float]


@dataclass(frozen=True)
class Placement:
    workers: int
    device: Literal["cpu", "cuda"]
    cpus: float
    """For each worker."""
    cpu_actors: int
    """The size of a pool that needs no GPU."""

    @property
    def gpus(self) -> int:
        return int(self.device == "cuda")

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    @property
    def bundle(self) -> dict[str, float]:
        """What Ray reserves for a worker."""
        return {"CPU": self.cpus} | ({"GPU": 1} if self.gpus else {})

    def __str__(self) -> str:
        return f"{self.workers} {'GPU' if self.gpus else 'CPU'} worker{'s' * (self.workers > 1)}"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def this_machine(settings: ClusterSettings) -> Node:
    cores = usable_cores()
    if settings.device == "cpu":
        return {"CPU": cores, "GPU": 0}
    import torch

    return {"CPU": cores, "GPU": torch.cuda.device_count()}


def workers_that_fit(nodes: Sequence[Node], device: str, cpus: float) -> int:
    by_cpus = [math.floor(node.get("CPU", 0) / cpus) for node in nodes]
    by_gpus = [int(node.get("GPU", 0)) for node in nodes] if device == "cuda" else by_cpus
    return sum(map(min, by_cpus, by_gpus))


def place(settings: ClusterSettings, nodes: Sequence[Node], private: bool) -> Placement:
    cores, gpus = (int(sum(node.get(kind, 0) for node in nodes)) for kind in ("CPU", "GPU"))
    where = "this machine" if private else "the cluster"
    device: Literal["cpu", "cuda"] = settings.device if settings.device != "auto" else "cuda" if gpus else "cpu"
    if device == "cuda" and not gpus:
        raise InputError(f"cluster.device=cuda, but {where} has no GPU.")
    workers = settings.workers or (gpus if device == "cuda" else 1)
    share = cores // workers or LEAST_CPU_SHARE if private else 1
    cpus = settings.cpus_per_worker or share
    if workers > (most := workers_that_fit(nodes, device, cpus)):
        each = f"{cpus:g} CPU" + (" and 1 GPU" if device == "cuda" else "")
        raise InputError(
            f"cluster.workers={workers}: each needs {each}, and {where} has {cores} CPUs and {gpus} GPUs, "
            f"which hold {most:g} at most."
        )
    cpu_actors = min(cores, workers * max(1, int(cpus))) if settings.workers else cores
    return Placement(workers, device, cpus, max(1, cpu_actors))
