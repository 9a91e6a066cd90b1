"""At the papers' sizes, in the layout that `plan` recommends: memory against the plan, speed and utilisation."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu.results import Result, checked
from benchmarks.jobs import run, step_seconds, with_layout
from benchmarks.memory import added_by
from benchmarks.speed.paper_sizes import DENSE_TFLOPS, Size, prepared, recipe_for, sizes, step_flops
from cluster.tools.planning import GIB, LAYOUT, make_plan
from data_pipeline.core.storage import Location
from trainers.modeling.hardware import DTYPES, choose_precision
from trainers.training.group import Group

MEMORY_TOLERANCE, CPU_GIB = 0.2, 4


def peak_rate(device: torch.device) -> tuple[float, str]:
    """FLOPs a second, and where the figure is from."""
    on_gpu = device.type == "cuda"
    for card, rate in DENSE_TFLOPS.items() if on_gpu else ():
        if card in torch.cuda.get_device_name(device):
            return rate * 1e12, "the data sheet"
    side, seconds = 8192 if on_gpu else 1024, []
    matrix = torch.randn(side, side, device=device, dtype=DTYPES[choose_precision("auto", device)])
    for _ in range(10):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds), "a timed matrix product"


def check_size(size: Size, folder: Path, group: Group) -> Result:
    device, on_gpu = group.device, group.device.type == "cuda"
    recipe = recipe_for(size, folder, device.type, f"cluster.device={device.type}")
    recipe.train.precision = choose_precision("auto", device)  # type: ignore[assignment]
    job = prepared(recipe)
    card = torch.cuda.get_device_properties(device).total_memory / GIB if on_gpu else CPU_GIB
    plan: Any = make_plan(recipe, str(card), 1)
    if not plan["recommended"]:
        return {"skipped": "by `plan`, no layout fits this card", "passed": True}
    layout, planned = {key: plan["recommended"][key] for key in LAYOUT}, plan["recommended"]["bytes"]["peak"]
    history, measured = added_by(lambda: run(with_layout(job, **layout), group, 4 if on_gpu else 2), on_gpu)
    seconds = step_seconds(history)
    rate, origin = peak_rate(device)
    return layout | {
        "parameters": plan["parameters"],
        "planned_mib": planned >> 20,
        "measured_mib": measured >> 20,
        "step_seconds": round(seconds, 3),
        "tokens_per_second": round(history[-1]["tokens"] / seconds),
        "utilisation": round(step_flops(recipe) / seconds / rate, 3),
        "peak_from": origin,
        "passed": abs(planned / measured - 1) <= MEMORY_TOLERANCE,
    }


def check_all(folder: Location, group: Group) -> Iterator[Result]:
    # What the libraries allocate as they load is no part of a model.
    # If this fails, so will the check of the same model.
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch, suppress(Exception):
        run(prepared(recipe_for(sizes(small=True)[-1], Path(scratch), "cpu")), group, 1)
    small = group.device.type == "cpu"
    for size in sizes(small):
        yield checked({"model": size.name + ", shrunk" * small}, check_size, size, Path(folder.path), group)
