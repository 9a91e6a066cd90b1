"""The cost between two single-worker trials, against starting Ray Train for each.

Both sides train `demo/firma` for one step, again and again, on a cluster that is already up. The time is from one
training's step to the next one's. A trial's also holds its checks, its objective and its W&B run.
"""

import dataclasses
import itertools
import statistics
import tempfile
from pathlib import Path

from cluster.console import Screen
from cluster.job import Job
from cluster.search.command import run_search
from cluster.search.plan import load_plan
from cluster.session import Session
from cluster.workers import OnRay
from data_pipeline.storage import Location

TRAININGS, BAR = 6, 0.25
ONE_STEP = ["train.max_steps=1", "search.rungs=1", "search.parallel=1", "search.confirm_seeds=0"]


def gaps(folder: Path) -> list[float]:
    times = sorted(file.stat().st_mtime for file in folder.glob("*/history.jsonl"))
    assert len(times) == TRAININGS
    return [later - earlier for earlier, later in itertools.pairwise(times)]


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="proofmill-") as name:
        scratch = Path(name)
        plan = load_plan("demo/search", [*ONE_STEP, f"search.trials={TRAININGS}", f"output={scratch}/search"])
        run_search(plan)
        recipe = plan.recipe({}, Location.of(scratch / "peer"))
        with Screen() as screen, Session(recipe.cluster) as session:
            workers = OnRay(session, screen)
            with Job(recipe, screen, workers).ready_to_train() as (job, _):
                for number in range(TRAININGS):
                    (job.output / str(number) / "run.json").write_text("")
                    workers.train(dataclasses.replace(job, output=job.output / str(number)), lambda event: None)
        sides = {"a reused actor": gaps(scratch / "search/trials"), "Ray Train for each": gaps(scratch / "peer")}
    for side, seconds in sides.items():
        print(f"{side:20}{statistics.median(seconds):6.1f} s  ({min(seconds):.1f} to {max(seconds):.1f})")
    ours, peer = map(statistics.median, sides.values())
    print(f"ratio {ours / peer:.2f}; the bar is {BAR}")


if __name__ == "__main__":
    main()
