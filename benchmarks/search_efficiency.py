"""Training steps until a search has finished a trial in a known best region: TPE with ASHA against plain random.

The space is FIRMA's four loss weights and the learning rate. The objective is a formula with noise, in which a
high rate looks best early and a lower one ends best. Sampler, ASHA and budgets are the product's.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cluster.config.settings import ClusterSettings
from cluster.runtime.console import Screen
from cluster.runtime.scheduling.scheduler import run_in_process
from cluster.runtime.session import Session
from cluster.runtime.workers import Workers
from cluster.search.plan import Plan, load_plan
from cluster.search.strategy import Measurement, Strategy, rung_steps
from evaluators.reports.search.document import Params, Trial

STEPS, SEEDS, MOST_TRIALS, BAR = 900, 10, 1000, 0.5
BEST_WEIGHTS = {"translation": 0.15, "round_trip": 0.1, "complexity": 0.25, "validity": 0.5}
BEST_RATE, REGION, NOISE = 3e-4, 0.06, 0.01
SPACE = [
    "search.space=null",
    f"search.space.model.weights={{simplex: [{', '.join(BEST_WEIGHTS)}], least: 0.01}}",
    "search.space.train.learning_rate={log: [1e-5, 1e-1]}",
]
WAYS = {
    "TPE with ASHA": [],
    "TPE": ["search.rungs=1"],
    "random with ASHA": ["search.sampler=random"],
    "random": ["search.sampler=random", "search.rungs=1"],
}


def gap(params: Params) -> float:
    """How far above the best these values end."""
    weights = sum((params[f"model.weights.{name}"] - best) ** 2 for name, best in BEST_WEIGHTS.items())
    return float(weights + 0.1 * math.log10(params["train.learning_rate"] / BEST_RATE) ** 2)


@dataclass(frozen=True)
class Formula:
    rungs: Sequence[int]
    seed: int = 0

    def __call__(self, trial: Trial, workers: Any) -> Generator[Measurement, None, None]:
        slowness = 0.3 - 0.05 * math.log10(trial["params"]["train.learning_rate"] / BEST_RATE)
        for steps in self.rungs[len(trial["curve"]) :]:
            noise = np.random.default_rng([self.seed, int(trial["id"]), steps]).normal(0, NOISE)
            unlearnt = slowness * (math.sqrt(STEPS / steps) - 1)
            yield Measurement(steps, 1 + gap(trial["params"]) + unlearnt + noise, steps == STEPS)


def steps_to_region(plan: Plan, seed: int, workers: Workers) -> float:
    plan.settings.seed, plan.settings.trials = seed, MOST_TRIALS
    rungs = rung_steps(STEPS, plan.settings)
    strategy, spent = Strategy(plan.sampler(), plan.space.own, len(rungs)), [math.inf]

    def end_once_there() -> None:
        if any(gap(trial["params"]) < REGION for trial in strategy.ranking()):
            spent.append(sum(trial["steps"] for trial in strategy.trials))
            plan.settings.trials = 1

    strategy.on_change = end_once_there
    run_in_process(strategy, Formula(rungs, seed), workers, lambda: None)
    return min(spent)


def medians(ways: Sequence[str], seeds: int = SEEDS) -> dict[str, float]:
    plans = {way: load_plan("demo/search", [*SPACE, *WAYS[way]]) for way in ways}
    with Screen() as screen:
        workers = Workers(Session(ClusterSettings()), screen)
        return {
            way: statistics.median(steps_to_region(plan, seed, workers) for seed in range(seeds))
            for way, plan in plans.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    arguments = parser.parse_args()
    found = medians(list(WAYS), arguments.seeds)
    sampler = load_plan("demo/search", SPACE).sampler().at_random(0)
    share = statistics.mean(gap(next(sampler)) < REGION for _ in range(10_000))
    print(f"The best region is {share:.1%} of the space. Median steps over {arguments.seeds} seeds:")
    for way, steps in found.items():
        print(f"{way:18}{steps:10,.0f}{steps / found['random']:7.2f}")
    sys.exit(int(found["TPE with ASHA"] > BAR * found["random"]))


if __name__ == "__main__":
    main()
