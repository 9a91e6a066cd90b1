"""At the papers' sizes, in the layout that `plan` recommends: memory against the plan, speed and utilisation."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu.results import Result, checked
from benchmarks.jobs import run, step_seconds, with_layout
from benchmarks.memory import added_by
from benchmarks.speed.paper_sizes import Size, prepared, recipe_for, sizes
from cluster.runtime.hardware import GIB
from cluster.tools.planning import LAYOUT, make_plan
from data_pipeline.core.storage import Location
from trainers.modeling.hardware import choose_precision
from trainers.training.group import Group

MEMORY_TOLERANCE, CPU_GIB = 0.2, 4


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
    return layout | {
        "parameters": plan["parameters"],
        "planned_mib": planned >> 20,
        "measured_mib": measured >> 20,
        "step_seconds": round(seconds, 3),
        "tokens_per_second": round(history[-1]["tokens"] / seconds),
        "utilisation": history[-1]["mfu"],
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
