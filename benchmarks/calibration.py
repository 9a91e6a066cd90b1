"""How often the tests reject under the null, and how often the intervals that are shown cover the truth.

Each repeat draws whole groups from a synthetic population, whose score is the truth. For the tests, a coin toss
gives each group's two predictions to the two systems, so the true difference is exactly 0. For the intervals the
systems are left as they are, and may differ.

For `seeds`, two equally good variants are each run with several seeds. A run writes the better of a row's two
predictions with some chance, which varies with its seed, with its variant's luck on that row, and no more.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from scipy import special

from benchmarks.populations import POPULATION_ROWS, Kind, Population
from evaluators.metrics.base import Matrix, Statistics
from evaluators.metrics.registry import METRICS
from evaluators.stats.inference import TESTS, Sample
from evaluators.stats.seed_inference import SeededSample

TESTED = ("bleu", "chrf", "rouge_l", "edit", "ref_f1", "exact")
NULLS = {
    "200 rows": (Kind(), 200, True),
    "50 rows": (Kind(), 50, True),
    "100 groups of 4": (Kind(4), 100, True),
    "30 groups of 4": (Kind(4), 30, True),
    "100 uneven groups": (Kind(None), 100, True),
    "30 uneven groups": (Kind(None), 30, True),
    "100 groups of 4, taken as rows": (Kind(4), 100, False),
}
COVERED = (*TESTED, "sentence_bleu", "recall10", "full10", "perplexity")
KINDS = {
    "Rows": Kind(),
    "Rows of very unequal length": Kind(length_spread=1.0),
    "Groups of 4": Kind(4),
    "Uneven groups": Kind(None),
    "Right in 0.2% and 1%": Kind(perfect=(0.002, 0.01)),
    "Right in 2% and 5%": Kind(perfect=(0.02, 0.05)),
    "Right in 10% and 20%": Kind(perfect=(0.1, 0.2)),
    "Right in 99% and 95%": Kind(perfect=(0.99, 0.95)),
    "Right in 3% and 0%, else near": Kind(perfect=(0.03, 0), error_rate=0.6),
    "Uneven groups, right in 2% and 10%": Kind(None, perfect=(0.02, 0.1)),
}
SIZES = (10, 20, 40, 200)


def rejections(
    kind: Kind, groups: int, grouped: bool, metrics: Sequence[str], repeats: int, resamples: int, size: int
) -> dict[str, dict[str, float]]:
    """Percent of the repeats with a p-value, by test and metric."""
    rng = np.random.default_rng(0)
    everyone = Population(kind, metrics, rng, size)
    rejected: dict[str, dict[str, list[bool]]] = {test: {} for test in TESTS}
    for repeat in range(repeats):
        drawn, units = everyone.draw(groups, rng)
        toss, rows = rng.integers(2, size=groups)[units], np.arange(len(drawn))
        statistics = {name: found[[toss, 1 - toss], drawn] for name, found in everyone.statistics.items()}
        for pair in Sample(statistics, rows, units if grouped else rows, resamples, repeat).pairs(["a", "b"]):
            for test, p in pair["p"].items():
                if p is not None:
                    rejected[test].setdefault(pair["metric"], []).append(p <= 0.05)
    return {test: {name: 100 * fmean(each) for name, each in found.items()} for test, found in rejected.items()}


def coverage(everyone: Population, groups: int, repeats: int, resamples: int) -> dict[str, float]:
    """Percent of the intervals shown, for each score and difference that has one in a tenth of the repeats."""
    rng, covered = np.random.default_rng(groups), defaultdict(list)
    truth = {name: METRICS[name].score(found.sum(axis=1)) for name, found in everyone.statistics.items()}
    for repeat in range(repeats):
        drawn, units = everyone.draw(groups, rng)
        statistics = {name: found[:, drawn] for name, found in everyone.statistics.items()}
        sample = Sample(statistics, np.arange(len(drawn)), units, resamples, repeat)
        for name, (a, b) in truth.items():
            for what, true, found in (
                ("a", a, sample.estimate(name, 0)),
                ("b", b, sample.estimate(name, 1)),
                ("a-b", a - b, sample.difference_interval(name, 0, 1)),
            ):
                if found["low"] is not None:
                    covered[f"{name} of {what}"].append(found["low"] <= true <= found["high"])
    return {figure: 100 * fmean(each) for figure, each in covered.items() if len(each) >= repeats / 10}


def _span(rates: Iterable[float]) -> str:
    found = sorted(rates)
    return f"{found[0]:.1f} to {found[-1]:.1f}"


def _print_header(*names: str) -> None:
    print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|")


def print_tests(repeats: int, resamples: int) -> None:
    _print_header("Sample", *TESTS)
    for name, null in NULLS.items():
        rates = rejections(*null, TESTED, repeats, resamples, POPULATION_ROWS).values()
        print(f"| {name} | {' | '.join(_span(rate.values()) for rate in rates)} |", flush=True)


def print_intervals(repeats: int, resamples: int) -> None:
    _print_header("Population", *(f"{size} units" for size in SIZES), "Least covered")
    for name, kind in KINDS.items():
        everyone = Population(kind, COVERED, np.random.default_rng(0), POPULATION_ROWS)
        rates = [coverage(everyone, size, repeats, resamples) for size in SIZES]
        _, least = min((rate, figure) for found in rates for figure, rate in found.items())
        print(f"| {name} | {' | '.join(_span(rate.values()) for rate in rates)} | {least} |", flush=True)


@dataclass(frozen=True)
class Study:
    seeds: tuple[int, int]
    spread: tuple[float, float]
    """For each variant, the standard deviation between seeds of the chance of the better prediction."""
    correlation: float = 0.0
    """Between the two variants' runs of one seed."""
    collapses: float = 0.0
    """The share of runs that fail to learn, and always write the worse prediction."""
    rare: bool = False
    """Whether exact matches are."""
    rows: int = 200
    group_size: int = 1
    lead: float = 0.0
    """Of the first variant's chance. With it, to reject is right."""


NONE, SMALL, LARGE = (0.0, 0.0), (0.05, 0.05), (0.15, 0.15)
STUDIES = {
    **{
        f"{seeds} seeds, {name} spread": Study((seeds, seeds), spread)
        for seeds in (2, 3, 5)
        for name, spread in (("no", NONE), ("small", SMALL), ("large", LARGE))
    },
    "3 seeds, 2,000 rows": Study((3, 3), LARGE, rows=2000),
    "3 seeds, 20 rows": Study((3, 3), LARGE, rows=20),
    "3 seeds, 20 rows, rare matches": Study((3, 3), SMALL, rows=20, rare=True),
    "3 seeds, correlated": Study((3, 3), LARGE, correlation=0.8),
    "3 seeds, one variant varies": Study((3, 3), (0.15, 0.0)),
    "3 seeds, groups": Study((3, 3), LARGE, rows=400, group_size=4),
    "3 seeds, rare matches": Study((3, 3), LARGE, rare=True),
    "5 seeds against 2": Study((5, 2), LARGE),
    "3 seeds against a fixed system": Study((3, 1), (0.15, 0.0)),
    "3 seeds, some collapse": Study((3, 3), SMALL, collapses=0.2),
    **{f"{seeds} seeds, a true lead": Study((seeds, seeds), SMALL, lead=0.25) for seeds in (2, 3, 5)},
}
STUDY_METRICS = ("bleu", "rouge_l", "exact", "perplexity")
ROW_LUCK = (-0.15, 0.15)


def worse_and_better(study: Study, rng: np.random.Generator, size: int) -> Statistics:
    """For each metric: each row's worse prediction, then its better one."""
    found = Population(Kind(study.group_size), STUDY_METRICS, rng, size).statistics
    if study.rare:
        found["exact"][..., 0] *= rng.random(size) < 0.04
    order = np.argsort(found["rouge_l"][..., 0], axis=0)
    return {name: found[name][order, np.arange(size)] for name in STUDY_METRICS}


def true_score(study: Study, metric: str, everyone: Matrix, variant: int) -> float:
    """The mean, over all seeds, of the score on the whole population."""
    seeds = study.spread[variant] * special.ndtri((np.arange(1000) + 0.5) / 1000)
    chances = np.clip(0.5 + study.lead * (variant == 0) + np.add.outer(seeds, ROW_LUCK), 0, 1).mean(axis=1)
    worse, better = everyone.sum(axis=1)
    scores = METRICS[metric].score(worse + np.outer([0, *chances], better - worse))
    return float(study.collapses * scores[0] + (1 - study.collapses) * scores[1:].mean())


def draw_runs(study: Study, everyone: Statistics, rng: np.random.Generator) -> Statistics:
    size, count = study.group_size, study.rows // study.group_size
    groups = rng.integers(everyone["bleu"].shape[1] // size, size=count)
    drawn = np.repeat(groups * size, size) + np.arange(study.rows) % size
    shared, choices = rng.normal(size=max(study.seeds)), []
    for seeds, spread, lead in zip(study.seeds, study.spread, (study.lead, 0), strict=True):
        quality = study.correlation**0.5 * shared[:seeds] + (1 - study.correlation) ** 0.5 * rng.normal(size=seeds)
        chances = 0.5 + lead + np.add.outer(spread * quality, rng.choice(ROW_LUCK, count))
        chances[rng.random(seeds) < study.collapses] = 0
        choices.append(np.repeat(rng.random(chances.shape) < chances, size, axis=1).astype(int))
    return {name: found[np.concatenate(choices), drawn] for name, found in everyone.items()}


def simulate_study(
    study: Study, repeats: int, resamples: int, size: int = POPULATION_ROWS
) -> dict[str, dict[str, float]]:
    """Percent of repeats, by event and metric."""
    rng = np.random.default_rng(0)
    everyone = worse_and_better(study, rng, size)
    truth = {name: [true_score(study, name, found, side) for side in (0, 1)] for name, found in everyone.items()}
    runs_of = [range(study.seeds[0]), range(study.seeds[0], sum(study.seeds))]
    positions = np.arange(study.rows)
    events: dict[str, Counter[str]] = {}
    for repeat in range(repeats):
        statistics = draw_runs(study, everyone, rng)
        sample = SeededSample(runs_of, statistics, positions, positions // study.group_size, resamples, repeat)
        pairs: Any = sample.pairs(["a", "b"])  # at these sizes, no figure is None
        for pair in pairs:
            name, of_rows = pair["metric"], pair["rows_only"]
            score: Any = sample.estimate(name, 0)
            ours, theirs = truth[name]
            happened = {
                "rejects": pair["p"]["seeds"] <= 0.05,
                "rejects at 0.01": pair["p"]["seeds"] <= 0.01,
                "score covered": score["low"] <= ours <= score["high"],
                "difference covered": pair["low"] <= ours - theirs <= pair["high"],
                "rows only: rejects": of_rows["p"]["randomization"] <= 0.05,
                "rows only: difference covered": of_rows["low"] <= ours - theirs <= of_rows["high"],
            }
            for event, did in happened.items():
                events.setdefault(event, Counter())[name] += did
    return {event: {name: 100 * n / repeats for name, n in counts.items()} for event, counts in events.items()}


def print_studies(repeats: int, resamples: int) -> None:
    """A Markdown table, with the range over the metrics in each cell."""
    for index, (name, study) in enumerate(STUDIES.items()):
        rates = simulate_study(study, repeats, resamples)
        if index == 0:
            _print_header("Study", *rates)
        cells = (_span(rate.values()) for rate in rates.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    tables = {"tests": print_tests, "intervals": print_intervals, "seeds": print_studies}
    parser.add_argument("table", choices=tables)
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--resamples", type=int, default=1000)
    given = parser.parse_args()
    tables[given.table](given.repeats, given.resamples)
