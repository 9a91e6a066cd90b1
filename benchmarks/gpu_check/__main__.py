"""`make gpu-check`. It prints a line of JSON for each check, and exits 1 if any has failed."""

import argparse
import functools
import sys
import tempfile
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch

from benchmarks.gpu_check import engine, layouts, learning, sizes
from benchmarks.gpu_check.results import Result
from benchmarks.memory import GIVING_BACK
from benchmarks.rounds import apart
from benchmarks.speed.training_peers import device_named
from cluster.runtime.session import environment
from data_pipeline.core.storage import Location
from trainers.training.group import joined

PARTS = ("engine", "layouts", "learning", "sizes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--output", type=Path, default=Path("build/gpu-check.json"))
    arguments, results = parser.parse_args(), list[Result]()
    device, on_gpu = device_named(arguments.device), arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no GPU here. The CPU form is `make gpu-check DEVICE=cpu`.")
    name = torch.cuda.get_device_name(device) if on_gpu else "CPU"
    print(f"Device: {name}, torch {torch.__version__}")

    def keep(found: list[Result]) -> None:
        results.extend(found)
        Location.of(arguments.output).write_json({"device": name, "results": results})

    if "sizes" in arguments.only:
        # In a process of its own, so that nothing else is counted in its memory.
        with environment({} if on_gpu else GIVING_BACK):
            try:
                keep(apart(functools.partial(sizes.check_all, device), quiet=False))
            except BrokenProcessPool:
                print("The process that checks the sizes died.")
                keep([{"model": "any size", "error": "its process died", "passed": False}])
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch, joined(device) as group:
        for part, module in (("engine", engine), ("layouts", layouts), ("learning", learning)):
            if part in arguments.only:
                keep(module.check_all(Location.of(scratch) / part, group))
    failed, skipped = sum(not row["passed"] for row in results), sum("skipped" in row for row in results)
    print(f"{len(results) - failed - skipped} checks passed, {failed} failed, and {skipped} were skipped.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
