"""Readers, splits, leakage checks and Arrow shards."""

from data_pipeline.core.config_fields import setting
from data_pipeline.core.errors import InputError, RunError
from data_pipeline.core.example import Dropped, Example

__all__ = ["Dropped", "Example", "InputError", "RunError", "setting"]
