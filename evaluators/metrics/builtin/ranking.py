"""Retrieval, as NaturalProofs scores it. Predictions and references list titles, one a line, best first."""

from collections.abc import Callable

import numpy as np

from data_pipeline.languages.wiki.mentions import page_title
from evaluators.metrics.base import Batch, Matrix, Metric


def _titles(batch: Batch) -> tuple[list[list[str]], list[list[list[str]]]]:
    return batch.mapped(lambda text: list(dict.fromkeys(filter(None, map(page_title, text.splitlines())))))


def _at(rank: int, statistic: Callable[[int, int], tuple[float, float]], signature: str) -> Metric:
    def statistics(batch: Batch) -> Matrix:
        ranked, references = batch.once(_titles)
        golds = (set().union(*lists) for lists in references)
        found = (
            (len(gold.intersection(titles[:rank])), len(gold)) for titles, gold in zip(ranked, golds, strict=True)
        )
        return np.array([statistic(*counts) for counts in found], np.float64)

    return Metric(statistics, f"titles:lines|top:{rank}|{signature}", ranks=True)


METRICS = {
    **{f"recall{k}": _at(k, lambda hits, gold: (100 * hits, gold), "over:gold-titles") for k in (10, 100)},
    **{
        f"full{k}": _at(k, lambda hits, gold: (100 * (hits == gold > 0), gold > 0), "over:rows-with-gold")
        for k in (10, 100)
    },
}
