"""Metrics, statistics and reports. Nothing here imports torch or Ray."""

from evaluators.api import compare, score
from evaluators.metrics.specs import metric
from evaluators.results import CheckedRow, Checks, Comparison, Estimate, Pair, Scores

__all__ = ["CheckedRow", "Checks", "Comparison", "Estimate", "Pair", "Scores", "compare", "metric", "score"]
