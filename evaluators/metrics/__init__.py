"""Metrics. Each maps a row to a few sufficient statistics, and their sums to a score."""

from evaluators.metrics import registry
from evaluators.metrics.base import Metric


class _Metrics(dict[str, Metric]):
    def __missing__(self, name: str) -> Metric:
        return registry.find_metric(name)


METRICS = _Metrics(registry.METRICS)
