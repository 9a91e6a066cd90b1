"""proofmill's side: the real loop, with its DeepSpeed engine, its batches and its history."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import torch

from benchmarks.gpu.results import Result, checked
from benchmarks.gpu_bench.workload import STEPS, WARM_UP, name_of, workload
from trainers.training.batches import load_of
from trainers.training.events import Event
from trainers.training.group import joined
from trainers.training.history import HistoryLine
from trainers.training.resources.usage import peak_bytes


class _Done(Exception):
    """Leaves the loop with no checkpoint."""


def _timed(model: str, folder: Path, device: torch.device, keys: Sequence[str]) -> Result:
    work, lines, times = workload(model, folder, device, keys), list[HistoryLine](), list[float]()
    limits: list[Result] = []

    def report(event: Event) -> None:
        if event["event"] == "start":  # again, if memory ran out
            times.clear()
            lines.clear()
        if event["event"] == "micro_batch":
            limits.append({"tokens": event["tokens"], "ran_out": event["ran_out"]})
        if event["event"] == "step":
            times.append(time.perf_counter())
            lines.append(event["line"])
            if len(lines) == STEPS:
                raise _Done

    with joined(device) as group, suppress(_Done):
        from trainers.training.loop import train

        train(work.job, group, report)
    assert not any("valid_loss" in line for line in lines), "A validation was timed."
    assert [line["tokens"] for line in lines] == list(map(load_of, work.batches)), "It took other batches."
    found = work.result(times[-1] - times[WARM_UP - 1], [line["loss"] for line in lines], peak_bytes(device))
    return found | {"micro_batch": limits}


def measure(model: str, folder: Path, device: torch.device, keys: Sequence[str]) -> Iterator[Result | str]:
    yield f"{name_of(model, device)}: proofmill"
    yield checked({"model": name_of(model, device), "side": "proofmill"}, _timed, model, folder, device, keys)
