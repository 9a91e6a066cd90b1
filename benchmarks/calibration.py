"""How often the tests reject, and the intervals cover, when two synthetic systems are equally good.

A population of texts is scored once, by the real metrics. Each repeat draws a sample from it and gives each
group's two predictions to the two systems by a coin toss, so the true difference is exactly 0 and the true score
is the population's. Rows of a group share each system's error rate, as the steps of one proof do.

With --seeds, two equally good variants are each run with several seeds. A run writes the better of a row's two
predictions with some chance, which varies with its seed, with its variant's luck on that row, and no more.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from evaluators.inference import Sample
from evaluators.metrics import METRICS
from evaluators.metrics.base import Matrix
from evaluators.options import Options
from evaluators.row_statistics import Statistics
from evaluators.scoring import measure
from evaluators.seed_inference import SeededSample

POPULATION_ROWS = 8000


def population(
    group_size: int, metrics: Sequence[str], rng: np.random.Generator, size: int = POPULATION_ROWS
) -> Statistics:
    def text(words: Sequence[int]) -> str:
        return " ".join(f"[[page {word}]]" if word % 9 == 0 else f"w{word}" for word in words)

    systems: list[list[dict[str, str]]] = [[], []]
    for _ in range(size // group_size):
        error_rates = rng.beta(0.6, 2.4) * rng.uniform(0.2, 1.8, 2)
        for _ in range(group_size):
            words = rng.zipf(1.3, 4 + int(rng.lognormal(2.6, 0.6))) % 1000
            for rows, rate in zip(systems, error_rates, strict=True):
                written = np.where(rng.random(len(words)) < rate, rng.integers(1000, size=len(words)), words)
                written = written[rng.random(len(words)) > rate / 4]
                rows.append({"prediction": text(written.tolist()), "reference": text(words.tolist())})
    return measure(list(zip("ab", systems, strict=True)), Options(metrics=metrics)).statistics


def simulate(
    rows: int, group_size: int, metrics: Sequence[str], repeats: int, resamples: int, grouped: bool = True
) -> dict[str, float]:
    """Percent of repeats, by metric and event."""
    rng = np.random.default_rng(0)
    everyone = population(group_size, metrics, rng)
    truth = {name: float(METRICS[name].score(found.sum(axis=(0, 1)))) for name, found in everyone.items()}
    positions = np.arange(rows)
    events: Counter[str] = Counter()
    for repeat in range(repeats):
        groups = rng.integers(POPULATION_ROWS // group_size, size=rows // group_size)
        drawn = np.repeat(groups * group_size, group_size) + positions % group_size
        toss = np.repeat(rng.integers(2, size=len(groups)), group_size)
        statistics = {name: found[[toss, 1 - toss], drawn] for name, found in everyone.items()}
        sample = Sample(
            statistics, positions, positions // group_size if grouped else positions, resamples, repeat
        )
        for pair in sample.pairs(["a", "b"]):
            name = pair["metric"]
            events.update(
                {f"{name}: {test} rejects": int(p <= 0.05) for test, p in pair["p"].items() if p is not None}
            )
            score = sample.estimate(name, 0)
            events[f"{name}: score's interval covers"] += score["low"] <= truth[name] <= score["high"]
            events[f"{name}: difference's interval covers"] += pair["low"] <= 0 <= pair["high"]
    return {event: 100 * count / repeats for event, count in events.items()}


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
    found = population(study.group_size, ["bleu", "rouge_l", "exact", "edit"], rng, size)
    lengths = found["bleu"][..., 1]
    found["perplexity"] = np.stack([lengths + 4 * found["edit"][..., 0], lengths], axis=-1)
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
        for pair in sample.pairs(["a", "b"]):
            name, of_rows = pair["metric"], pair["rows_only"]
            score, (ours, theirs) = sample.estimate(name, 0), truth[name]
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
            print(f"| Study | {' | '.join(rates)} |\n{'|---' * (len(rates) + 1)}|")
        cells = (f"{min(rate.values()):.1f} to {max(rate.values()):.1f}" for rate in rates.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--group-size", type=int, default=1)
    parser.add_argument("--ignore-groups", action="store_true")
    parser.add_argument("--metrics", default="bleu,chrf,rouge_l,edit,ref_f1,exact")
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--resamples", type=int, default=1000)
    parser.add_argument("--seeds", action="store_true", help="simulate studies; takes --repeats and --resamples")
    given = parser.parse_args()
    if given.seeds:
        print_studies(given.repeats, given.resamples)
    else:
        names, grouped = given.metrics.split(","), not given.ignore_groups
        rates = simulate(given.rows, given.group_size, names, given.repeats, given.resamples, grouped)
        for event, rate in rates.items():
            print(f"{event:45} {rate:5.1f}%")
