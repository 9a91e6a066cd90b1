"""python -m tests.support.peak FOLDER RECIPE KEY=VALUE...: the planned peak, and what training really adds."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch

from cluster.planning import make_plan
from cluster.recipes import load_recipe
from tests.support.commands import ROOT
from tests.support.jobs import make_job, run, run_here
from trainers.group import joined


def status(key):
    [line] = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key)]
    return int(line.split()[1]) << 10


def measure(folder, recipe, *overrides):
    """In a new process, whose allocator gives freed memory back."""
    command = [sys.executable, "-m", "tests.support.peak", folder, recipe, *overrides]
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "0"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def main(folder, recipe, *overrides):
    overrides = [*overrides, "cluster.device=cpu", "train.max_steps=2", "train.validate_rows=2"]
    with joined(torch.device("cpu")) as group:
        run(
            make_job(Path(folder, "warm"), "train.max_steps=1", "train.validate_rows=2"), group
        )  # the libraries load
        run_here(recipe, f"{folder}/run", group, *overrides, until="prepare")
        plan = make_plan(load_recipe(recipe, [f"output={folder}/run", *overrides]), "1000", 1)
        job = make_job(Path(folder, "trained"), *overrides, recipe=recipe, base=[])
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        before = status("VmRSS")
        run(job, group)
    found = {"parameters": plan["parameters"], "measured": status("VmHWM") - before}
    print(json.dumps(found | plan["recipe"]["bytes"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
