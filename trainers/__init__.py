"""The training loop, and what a family of models supplies to it."""

from trainers.family import Family
from trainers.phase import Phase, Step
from trainers.settings import Decoding, ModelSettings

__all__ = ["Decoding", "Family", "ModelSettings", "Phase", "Step"]
