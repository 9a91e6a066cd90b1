"""The cost between two single-worker trials, against starting Ray Train for each.

Both sides train `demo/firma` for one step, twice, on a cluster that is already up. The time is from one
training's step to the next one's. A trial's also holds its checks, its objective and its W&B run.
"""

import dataclasses
import functools
import math
import tempfile
from pathlib import Path

from benchmarks.rounds import Comparison, Timing, alternate
from cluster.config.settings import Recipe
from cluster.runtime.placement import usable_cores
from cluster.runtime.session import Session
from cluster.runtime.workers import open_workers
from cluster.search.pipeline import run_search
from cluster.search.plan import load_plan
from cluster.stages.job import Job
from cluster.stages.pipeline import ready_to_train
from cluster.stages.train import training_job
from data_pipeline.core.storage import Location
from trainers.training.history import read_history

ONE_STEP = [
    "train.max_steps=1",
    "search.rungs=1",
    "search.parallel=1",
    "search.confirm_seeds=0",
    "search.trials=2",
    f"cluster.cpus_per_worker={usable_cores()}",
]


def _train_twice(recipe: Recipe) -> None:
    with open_workers(recipe) as workers, ready_to_train(job := Job.of(recipe, workers, "train")) as (data, _):
        training = training_job(job, data)
        for output in (training.output / "first", training.output / "second"):
            (output / "run.json").write_text("")
            workers.train(dataclasses.replace(training, output=output), lambda event: None)


def _gap(in_a_search: bool) -> Timing:
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        plan = load_plan("demo/search", [*ONE_STEP, f"output={scratch}/search"])
        with Session(plan.start.cluster) as cluster:
            cluster.start()  # or both sides would train in this process
            if in_a_search:
                run_search(plan)
            else:
                _train_twice(plan.recipe({}, Location.of(scratch) / "peer"))
        (first, file), (second, _) = sorted(
            (file.stat().st_mtime, file) for file in Path(scratch).rglob("history.jsonl")
        )
        return Timing(first, second, read_history(Location.of(file.parent))[0]["loss"])


def between_trials(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    sides = {"proofmill": functools.partial(_gap, True), "Ray Train": functools.partial(_gap, False)}
    ours, theirs = alternate(sides, rounds, functools.partial(math.isclose, rel_tol=1e-4))
    return [Comparison("From one trial to the next", "Ray Train started for each", 4.0, ours, theirs)]
