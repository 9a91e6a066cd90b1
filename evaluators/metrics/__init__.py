"""Metrics. Each maps a row to a few sufficient statistics, and their sums to a score."""

from evaluators.metrics.formal import FORMAL_METRICS
from evaluators.metrics.grounding import GROUNDING_METRICS
from evaluators.metrics.lexical import LEXICAL_METRICS
from evaluators.metrics.meteor import METEOR
from evaluators.metrics.ranking import RANKING_METRICS
from evaluators.metrics.readability import READABILITY_METRICS
from evaluators.metrics.recorded import RECORDED_METRICS
from evaluators.metrics.translation import TRANSLATION_METRICS

METRICS = {
    **LEXICAL_METRICS,
    "meteor": METEOR,
    **GROUNDING_METRICS,
    **RANKING_METRICS,
    **TRANSLATION_METRICS,
    **READABILITY_METRICS,
    **FORMAL_METRICS,
    **RECORDED_METRICS,
}
