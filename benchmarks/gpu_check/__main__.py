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

SMALL = ("engine", "fast_paths", "learning", "layouts")
PARTS = (*SMALL, "steps", "sizes")
RUN = "benchmarks.gpu_check.parts:run"
GIB_FOR_A_PROCESS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    record = Record(parser, "gpu-check")

    def run(parts: tuple[str, ...], processes: int, until: float, **variables: str) -> None:
        if wanted := [part for part in parts if part in record.arguments.only]:
            works = [(RUN, wanted, slice(first, None, processes), record.device) for first in range(processes)]
            # A process that is stopped leaves its files.
            with (
                tempfile.TemporaryDirectory(prefix="proofmill-") as scratch,
                environment({"TMPDIR": scratch, **variables}),
            ):
                record.keep(in_processes(works, record.seconds_until(until)))

    if record.on_gpu:
        # A small model leaves it idle, so several run at once. What measures memory or time runs alone.
        room = (torch.cuda.get_device_properties(0).total_memory >> 30) // GIB_FOR_A_PROCESS
        run(SMALL, max(min(len(os.sched_getaffinity(0)), room), 1), 0.45, OMP_NUM_THREADS="1")
        run(("steps",), 1, 0.6)
        run(("sizes",), 1, 1)
    else:
        run((*SMALL, "steps"), 1, 0.7)
        run(("sizes",), 1, 1, **GIVING_BACK)
    results = record.results
    failed, skipped = [row for row in results if not row["passed"]], sum("skipped" in row for row in results)
    print(*(f"Failed: {row}\n" for row in failed), sep="", end="")
    passed = len(results) - len(failed) - skipped
    print(f"{passed} checks passed, {len(failed)} failed, and {skipped} were skipped.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
