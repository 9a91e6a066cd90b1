"""The training loop, and what a family of models supplies to it."""

from trainers.contract.family import Family
from trainers.contract.phase import Phase, Selection, Step
from trainers.contract.protocols import MetaModel, Scoring
from trainers.contract.settings import Decoding, ModelSettings

__all__ = ["Decoding", "Family", "MetaModel", "ModelSettings", "Phase", "Scoring", "Selection", "Step"]
