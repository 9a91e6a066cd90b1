"""Small helpers for tests of scores."""

import numpy as np

import evaluators


def rows_of(predictions, references, **columns):
    named = {"prediction": predictions, "reference": references, **columns}
    return [dict(zip(named, values, strict=True)) for values in zip(*named.values(), strict=True)]


def value(metric, predictions, references, **options):
    rows = rows_of(predictions, references)
    return evaluators.score(rows, metrics=metric, resamples=100, **options)["metrics"][metric]["value"]


def noisy_copies(rows, error_rates, seed=0, **columns):
    """Synthetic systems that copy the same references, each with its own share of wrong words."""
    rng = np.random.default_rng(seed)
    references = [rng.integers(50, size=rng.integers(4, 25)) for _ in range(rows)]

    def text(words):
        return " ".join(f"w{word}" for word in words)

    def system(rate):
        written = [
            np.where(rng.random(len(words)) < rate, rng.integers(50, size=len(words)), words)
            for words in references
        ]
        return rows_of(map(text, written), map(text, references), id=[f"r{n}" for n in range(rows)], **columns)

    return list(map(system, error_rates))
