"""Metrics. Each maps a row to a few sufficient statistics, and their sums to a score."""

import numpy as np

from evaluators.metrics.base import Metric, ratio
from evaluators.metrics.grounding import GROUNDING_METRICS
from evaluators.metrics.lexical import LEXICAL_METRICS
from evaluators.metrics.meteor import METEOR
from evaluators.metrics.ranking import RANKING_METRICS

PERPLEXITY = Metric(
    lambda batch: np.array(batch.losses),
    "per:model-token|end-token:scored",
    lambda sums: np.exp(np.minimum(ratio(sums), 700)),
    lower_is_better=True,
)

METRICS = {**LEXICAL_METRICS, "meteor": METEOR, **GROUNDING_METRICS, **RANKING_METRICS, "perplexity": PERPLEXITY}
