"""Readers, splits, leakage checks and Arrow shards."""

from data_pipeline.config_fields import setting
from data_pipeline.errors import InputError, RunError
from data_pipeline.example import Dropped, Example

__all__ = ["Dropped", "Example", "InputError", "RunError", "setting"]
