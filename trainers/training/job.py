"""What the loop is given and what it leaves behind. Importing this loads no torch."""

import math
from dataclasses import dataclass, field
from typing import TypedDict

from data_pipeline.core.storage import Location
from trainers.contract.family import Family
from trainers.contract.settings import TrainSettings
from trainers.modeling.weight_files import TRAINED as TRAINED

MODEL, PAUSED = "model", "paused"
ROUNDS, ROUND_ROWS, ROUND_REPORT = "rounds", "rows.arrow", "report.json"
"""`rounds/PHASE/` holds what the phase's interlude made, the report last, and the model that the next one read."""


class Summary(TypedDict, total=False):
    """`model/training.json`. A model that was not trained to the end has only the first three."""

    steps: int
    digest: str
    weights: dict[str, str]
    """The hash of each file of them."""
    best_step: int
    phases: int
    valid_examples: int
    judge: str
    best_valid_loss: float | None
    best_valid_perplexity: float | None
    initial_valid_loss: float | None
    initial_valid_perplexity: float | None


@dataclass(frozen=True)
class TrainingJob:
    family: Family
    settings: TrainSettings
    seed: int
    tokenizer: Location
    train: list[Location]
    valid: list[Location]
    output: Location
    valid_limit: int | None = None
    valid_seed: int = 0
    init_from: Location | None = None
    """The `model/` folder of another run."""
    pause_at: int | None = None
    """Unless training ends by then, stop at this step, and export the model as it stands into `paused/`."""
    test: list[Location] = field(default_factory=list)
    """The loop never reads them. An interlude keeps its rows clear of them."""

    def round(self, phase: int) -> Location:
        return self.output / ROUNDS / self.family.phases()[phase].name

    def added(self, phase: int) -> list[Location]:
        """The rows of the interludes up to that phase's."""
        phases = self.family.phases()[: phase + 1]
        return [self.round(number) / ROUND_ROWS for number, earlier in enumerate(phases) if earlier.interlude]


def finite(value: float) -> float | None:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else None


def perplexity(loss: float | None) -> float | None:
    return math.exp(loss) if loss is not None and loss < 700 else None
