"""How often the tests reject, and the intervals cover, when two synthetic systems are equally good.

A population of texts is scored once, by the real metrics. Each repeat draws a sample from it and gives each
group's two predictions to the two systems by a coin toss, so the true difference is exactly 0 and the true score
is the population's. Rows of a group share each system's error rate, as the steps of one proof do.
"""

import argparse
from collections import Counter
from collections.abc import Sequence

import numpy as np

from evaluators.inference import Sample
from evaluators.metrics import METRICS
from evaluators.options import Options
from evaluators.row_statistics import Statistics
from evaluators.scoring import measure

POPULATION_ROWS = 8000


def population(group_size: int, metrics: Sequence[str], rng: np.random.Generator) -> Statistics:
    def text(words: Sequence[int]) -> str:
        return " ".join(f"[[page {word}]]" if word % 9 == 0 else f"w{word}" for word in words)

    systems: list[list[dict[str, str]]] = [[], []]
    for _ in range(POPULATION_ROWS // group_size):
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--group-size", type=int, default=1)
    parser.add_argument("--ignore-groups", action="store_true")
    parser.add_argument("--metrics", default="bleu,chrf,rouge_l,edit,ref_f1,exact")
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--resamples", type=int, default=1000)
    given = parser.parse_args()
    names = given.metrics.split(",")
    rates = simulate(given.rows, given.group_size, names, given.repeats, given.resamples, not given.ignore_groups)
    for event, rate in rates.items():
        print(f"{event:45} {rate:5.1f}%")
