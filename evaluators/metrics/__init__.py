"""Metrics. Each maps a row to a few sufficient statistics, and their sums to a score."""

from dataclasses import replace

from evaluators.metrics.base import Metric
from evaluators.metrics.formal import FORMAL_METRICS
from evaluators.metrics.grounding import GROUNDING_METRICS
from evaluators.metrics.lexical import LEXICAL_METRICS
from evaluators.metrics.meteor import METEOR
from evaluators.metrics.options import k_of, plain, score_column
from evaluators.metrics.ranking import RANKING_METRICS
from evaluators.metrics.readability import READABILITY_METRICS
from evaluators.metrics.recorded import RECORDED_METRICS, column_metric
from evaluators.metrics.translation import TRANSLATION_METRICS


class _Metrics(dict[str, Metric]):
    """It lists the plain names, and answers to `METRIC@k` and to a column of the user's scores too."""

    def __missing__(self, name: str) -> Metric:
        if column := score_column(name):
            return column_metric(column)
        return replace(self[plain(name)], k=k_of(name))


METRICS = _Metrics(
    {
        **LEXICAL_METRICS,
        "meteor": METEOR,
        **GROUNDING_METRICS,
        **RANKING_METRICS,
        **TRANSLATION_METRICS,
        **READABILITY_METRICS,
        **FORMAL_METRICS,
        **RECORDED_METRICS,
    }
)
