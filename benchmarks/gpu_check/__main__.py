"""`make gpu-check`. It prints a line of JSON for each check, and exits 1 if any has failed."""

import argparse
import os
import sys
import tempfile

import torch

from benchmarks.gpu.record import Record
from benchmarks.gpu.results import in_processes
from benchmarks.memory import GIVING_BACK
from cluster.runtime.session import environment

PARTS = ("engine", "learning", "layouts", "sizes")
RUN = "benchmarks.gpu_check.parts:run"
GIB_FOR_A_PROCESS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    record, processes = Record(parser, "gpu-check"), 1
    if record.on_gpu:  # a small model leaves it idle, so several run at once
        card = torch.cuda.get_device_properties(0).total_memory >> 30
        processes = max(min(len(os.sched_getaffinity(0)), card // GIB_FOR_A_PROCESS), 1)
    small = [part for part in record.arguments.only if part != "sizes"]
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:

        def run(parts: list[str], count: int, until: float, **variables: str) -> None:
            works = [(RUN, parts, slice(first, None, count), record.device) for first in range(count)]
            with environment({"TMPDIR": scratch, **variables}):  # a process that is stopped leaves its files
                record.keep(in_processes(works, record.seconds_until(until)))

        has_sizes = "sizes" in record.arguments.only
        if small:
            run(small, processes, 0.5 if has_sizes else 1, OMP_NUM_THREADS="1")
        if has_sizes:  # alone, so that nothing else is counted in its memory or its time
            run(["sizes"], 1, 1, **{} if record.on_gpu else GIVING_BACK)
    results = record.results
    failed, skipped = [row for row in results if not row["passed"]], sum("skipped" in row for row in results)
    print(*(f"Failed: {row}\n" for row in failed), sep="", end="")
    print(
        f"{len(results) - len(failed) - skipped} checks passed, {len(failed)} failed, and {skipped} were skipped."
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
