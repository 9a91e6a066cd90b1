"""A model of training on up to 64 GPUs under ZeRO 2. It is no measurement of them.

Messages are counted in real steps of two CPU workers, and the model is tried against those steps. Each GPU keeps
the recipe's batch. Collectives are rings, and nothing overlaps them, as in the loop. Step times are those of
`make gpu-check` if it has run on a GPU, and otherwise assume an H100 at the utilisation that is the goal.
"""

import argparse
import functools
import json
import math
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.jobs import on_workers, run, step_seconds, with_layout
from benchmarks.rounds import apart, markdown
from benchmarks.speed.paper_sizes import GOAL, prepared, recipe_for, sizes, step_flops
from benchmarks.speed.training_peers import CPU
from cluster.tools.planning import make_plan, meta_model_of
from trainers.modeling.hardware import REDUCE_BUCKET
from trainers.training.group import Group, joined
from trainers.training.history import read_history
from trainers.training.job import TrainingJob

GPUS_IN_A_NODE, BF16_BYTES, FP32_BYTES, H100_FLOPS = 8, 2, 4, 989e12
SMALL_MESSAGE = 100
"""In numbers: counts, losses and the gradient's norm."""


@dataclass(frozen=True)
class Link:
    bytes_per_second: float
    hop_seconds: float


# Assumed: what a ring gets through one node's links, with all of them in use.
NVLINK, NETWORKS = Link(300e9, 3e-6), {"8 x 400 Gb/s": Link(300e9, 5e-6), "100 Gb/s": Link(10e9, 25e-6)}


@dataclass(frozen=True)
class Traffic:
    """Laps of a ring: an all-reduce takes two, and a gather one."""

    laps_in_a_pass: float
    """Of all the trainable parameters."""
    laps_in_a_step: float
    small_laps: int

    def seconds(self, trainable: int, width: int, passes: int, workers: int, link: Link) -> float:
        """`width` is the bytes of a weight. A pass sends gradients, which are in fp32."""
        laps = self.laps_in_a_pass * passes + self.laps_in_a_step
        sent = trainable * (self.laps_in_a_pass * passes * FP32_BYTES + self.laps_in_a_step * width)
        hops = (laps * math.ceil(trainable / REDUCE_BUCKET) + self.small_laps) * (workers - 1)
        return sent * (1 - 1 / workers) / link.bytes_per_second + hops * link.hop_seconds


class _Messages(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.numbers = self.small_laps = 0

    def __torch_dispatch__(self, function: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if function.namespace == "c10d":
            # The first argument is what every worker ends with.
            numbers = sum(tensor.numel() for tensor in tree_leaves(args[0]))
            laps = 2 if "allreduce" in function.name() else 1
            self.numbers += laps * numbers * (numbers > SMALL_MESSAGE)
            self.small_laps += laps * (numbers <= SMALL_MESSAGE)
        return function(*args, **(kwargs or {}))


def _count_a_step(job: TrainingJob, group: Group) -> None:
    from trainers.training.loop import train

    counted = []

    def note(event: Mapping[str, Any]) -> bool:
        if event["event"] == "step":
            counted.append((messages.numbers, messages.small_laps))
        return len(counted) == 2

    with _Messages() as messages:
        train(job, group, note)
    if group.leads:
        (job.output / "count.json").write_json([after - before for before, after in zip(*counted, strict=True)])


def _time_the_link(file: Path, group: Group) -> None:
    def all_reduce(numbers: int) -> float:
        message, times = torch.zeros(numbers), []
        for _ in range(20):
            times.append(time.perf_counter())
            torch.distributed.all_reduce(message)
        return (time.perf_counter() - times[1]) / 19

    link = [4 * (1 << 22) / all_reduce(1 << 22), all_reduce(1) / 2]
    if group.leads:
        file.write_text(json.dumps(link))


def _alone(job: TrainingJob) -> float:
    torch.set_num_threads(1)
    with joined(CPU) as group:
        return step_seconds(run(job, group))


def measure_traffic(folder: Path, group: Group) -> Traffic:
    recipe = recipe_for(sizes(small=True)[0], folder, "cpu", "cluster.device=cpu", "train.max_steps=15")
    alone, trainable = prepared(recipe), make_plan(recipe, "1000", 1)["trainable_parameters"]
    share = alone.settings.batch_size
    whole, halved, timed = (
        replace(with_layout(alone, batch_size=2 * share, micro_batch_size=size), output=alone.output / name)
        for name, size in (("whole", share), ("halved", share // 2), ("timed", share))
    )
    tasks = [functools.partial(_count_a_step, whole), functools.partial(_count_a_step, halved)]
    on_workers(
        2, folder, [*tasks, functools.partial(run, timed), functools.partial(_time_the_link, folder / "link")]
    )
    (one_pass, small_laps), (two_passes, _) = ((job.output / "count.json").read_json() for job in (whole, halved))
    traffic = Traffic((two_passes - one_pass) / trainable, (2 * one_pass - two_passes) / trainable, small_laps)
    print(
        f"Measured: the trainable parameters go round the ring {traffic.laps_in_a_pass:.2f} times in each pass "
        f"and {traffic.laps_in_a_step:.2f} more in each step, with {traffic.small_laps} laps of a few numbers."
    )
    # Two at once, so that they compete for the machine as the workers of one job do.
    with ThreadPoolExecutor(2) as pair:
        lone = (functools.partial(_alone, replace(alone, output=alone.output / name)) for name in "ab")
        single, link = max(pair.map(apart, lone)), Link(*json.loads((folder / "link").read_text()))
    modelled, found = (
        single + traffic.seconds(trainable, FP32_BYTES, 1, 2, link),
        step_seconds(read_history(timed.output)),
    )
    print(
        f"A step takes {single:.3f} s on one CPU worker, and {found:.3f} on two. The model gives {modelled:.3f}."
    )
    return traffic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=Path, default=Path("build/gpu-check.json"), help="What gpu-check wrote.")
    file, rows = parser.parse_args().steps, []
    checks = json.loads(file.read_text())["results"] if file.exists() else []
    measured = {check["model"]: check for check in checks if "step_seconds" in check}
    with joined(CPU) as group:
        with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
            traffic = measure_traffic(Path(scratch), group)
        for size in sizes(small=False):
            with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
                recipe = recipe_for(size, Path(scratch), "meta")
                plan, flops = make_plan(recipe, "h100", 1), step_flops(recipe)
                sequences = recipe.train.batch_size * meta_model_of(recipe).rows_per_example
            assumed = {**(plan["recommended"] or {}), "step_seconds": flops / GOAL / H100_FLOPS}
            step: Any = measured.get(size.name) or assumed
            seconds, passes = step["step_seconds"], math.ceil(sequences / step["micro_batch_size"])
            talk = functools.partial(traffic.seconds, plan["trainable_parameters"], BF16_BYTES, passes)
            clusters = [(GPUS_IN_A_NODE, NVLINK), *((64, link) for link in NETWORKS.values())]
            speeds = [f"{gpus * seconds / (seconds + talk(gpus, link)):.1f}" for gpus, link in clusters]
            origin = "measured" if size.name in measured else "assumed"
            rows.append(
                [
                    size.name,
                    f"{plan['trainable_parameters'] / 1e6:.0f}M",
                    str(passes),
                    f"{seconds:.3f}, {origin}",
                    *speeds,
                ]
            )
    print("A model, not a measurement. Speed, in times that of one GPU:")
    print(
        markdown(["Model", "Trains", "Passes", "Step, s", "8 GPUs", *(f"64, {name}" for name in NETWORKS)], rows)
    )


if __name__ == "__main__":
    main()
