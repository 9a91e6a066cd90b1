"""python -m tests.support.peak FOLDER RECIPE KEY=VALUE...: the planned peak, and what training really adds."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch

from benchmarks.jobs import run
from benchmarks.memory import GIVING_BACK, added_by
from cluster.config.loading import load_recipe
from cluster.tools.planning import make_plan
from tests.support.commands import ROOT
from tests.support.jobs import make_job, run_here
from trainers.training.group import joined


def measure(folder, recipe, *overrides):
    """In a new process, whose allocator gives freed memory back."""
    command = [sys.executable, "-m", "tests.support.peak", folder, recipe, *overrides]
    environment = os.environ | GIVING_BACK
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
        _, measured = added_by(lambda: run(job, group), on_gpu=False)
    found = {"parameters": plan["parameters"], "measured": measured}
    print(json.dumps(found | plan["recipe"]["bytes"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
