"""Translation in two directions: the lexical metrics on the rows of one, and `overall` on both."""

from dataclasses import replace

import numpy as np

from evaluators.directions import DIRECTIONS
from evaluators.metrics.base import Batch, Matrix, Metric
from evaluators.metrics.builtin import lexical

_PARTS = lexical.METRICS["sentence_bleu"], lexical.METRICS["rouge_l"]


def _overall(batch: Batch) -> Matrix:
    return (batch.once(_PARTS[0].statistics) + batch.once(_PARTS[1].statistics)) / 2


def _one_way(metric: Metric, direction: str) -> Metric:
    def statistics(batch: Batch) -> Matrix:
        found = batch.once(metric.statistics)
        return np.column_stack([found, np.ones(len(found))])

    return replace(
        metric,
        statistics=statistics,
        signature=f"direction:{direction}|{metric.signature}",
        score=lambda sums: np.where(sums[..., -1] > 0, metric.score(sums[..., :-1]), np.nan),
        score_of_row=lambda sums: np.where(sums[..., -1] > 0, metric.row_scores(sums[..., :-1]), np.nan),
        direction=direction,
        needs_direction=True,
    )


METRICS = {
    "overall": Metric(
        _overall,
        "of:sentence_bleu+rouge_l|case:mixed|eff:yes|tok:{tok}|smooth:exp|order:4|stem:no|mean:{unit}",
        kind="mean",
        left_out="their pair does not have one row in each direction",
        over_pairs=True,
    ),
    **{
        f"{direction}_{name}": _one_way(lexical.METRICS[name], direction)
        for direction in DIRECTIONS
        for name in ("bleu", "sentence_bleu", "rouge_l")
    },
}
