"""Metrics, statistics and reports. Nothing here imports torch or Ray."""

from evaluators.api import compare, score

__all__ = ["compare", "score"]
