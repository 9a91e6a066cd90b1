"""The parts of the check, as tasks that processes can share out."""

import functools
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch

from benchmarks.gpu.results import Result
from benchmarks.gpu_check import engine, fast_paths, layouts, learning, sizes, steps
from data_pipeline.core.errors import first_line
from data_pipeline.core.storage import Location
from trainers.training.group import Group, joined

TASKS: dict[str, Callable[[Location, Group], Iterable[Result]]] = {
    "engine": engine.check_all,
    "fast_paths": fast_paths.check_all,
    **{f"learning:{recipe}": functools.partial(learning.check_all, recipe) for recipe in learning.DEMOS},
    **{f"layouts:{model}": functools.partial(layouts.check_all, model) for model in layouts.MODELS},
    "steps": steps.check_all,
    "sizes": sizes.check_all,
}


def run(parts: Sequence[str], share: slice, device: torch.device) -> Iterator[Result | str]:
    with joined(device) as group:
        for name in [name for name in TASKS if name.split(":")[0] in parts][share]:
            yield name
            with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
                try:
                    yield from TASKS[name](Location.of(scratch), group)
                except Exception as error:
                    traceback.print_exc()
                    yield {"part": name, "error": first_line(error), "passed": False}
