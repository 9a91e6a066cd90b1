"""A phase of training, and what its hooks are given. As `family.py`, it imports torch for annotations only."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    import torch

    from data_pipeline.core.example import Row
    from data_pipeline.core.shards import Indices, Mapper, Shards
    from data_pipeline.core.storage import Location
    from data_pipeline.tokenization.tokenizer import Tokenizer
    from trainers.contract.settings import TrainSettings
    from trainers.training.group import Group


@dataclass(frozen=True)
class TrainingState:
    """What `select` chooses by. A resumed run is given the same."""

    train: Shards
    valid: Shards
    valid_positions: Indices
    """The validation rows in use."""
    settings: TrainSettings
    steps_taken: int
    results: Mapping[str, Mapping[str, float | None]]
    """The last validation losses of each earlier phase that ran, by its name."""
    seed: tuple[int, ...]


@dataclass(frozen=True)
class Selection:
    """The rows that a phase trains and validates on, by position, and the most steps that it takes."""

    train: Indices
    valid: Indices
    max_steps: int


@dataclass(frozen=True)
class RoundInputs:
    """What the driver has for making a phase's rows on its pools, while training waits. It does not pickle."""

    phase: str
    model: Location
    """The best model of the phase before."""
    train: list[Location]
    added: list[Location]
    """The rows that earlier rounds added."""
    held_out: list[Location]
    """Validation and test rows, which no new row may give away."""
    scratch: Location
    """A shared folder that outlives a kill, and is removed once the rows are stored."""
    seed: tuple[int, ...]
    device: str
    model_pool: Mapper
    cpu_pool: Mapper


@dataclass(frozen=True, kw_only=True)
class PhaseData:
    """The rows of a phase, if they are not simply the prepared ones. `training/phase_data.py` acts on it."""

    derive: Callable[[list[Row], Step], list[Row]] | None = None
    """Makes the phase's data from the training rows, some at a time, once, as the phase begins."""
    extra: Callable[[Step], Iterable[Row]] | None = None
    """More rows for the phase, with the columns of the others."""
    select: Callable[[TrainingState], Selection | None] | None = None
    """Chooses among the prepared rows, in place of `derive` and `extra`. None skips the phase."""
    turns: Callable[[Shards], Indices] | None = None
    """A group for each row. A batch is then of one group, and the groups take turns, whatever their sizes."""
    interlude: Callable[[RoundInputs], tuple[list[Row], Mapping[str, object]]] | None = None
    """Run by the driver before the phase. It gives rows for this phase and all later ones, and a report."""

    def __post_init__(self) -> None:
        if self.select and (self.derive or self.extra):
            raise ValueError("A phase's `select` cannot go with `derive` or `extra`.")


@dataclass(frozen=True, kw_only=True)
class PhaseValidation:
    """How a phase is validated, if not simply by its first loss."""

    watched: tuple[str, ...] = ()
    """More losses that validation measures, and that nothing is trained on."""
    keeps_best: bool = False
    """It validates as the phase before it did, so that one's best model stays in the running."""
    judge: str | None = None
    """One more loss to watch, which judges the phase in place of the first. It gives no perplexity."""


@dataclass(frozen=True)
class Phase(PhaseData, PhaseValidation):
    """A stretch of training with its own loss weights, stop rule and parameters."""

    name: str
    weights: Mapping[str, float]
    """Each loss's weight. Validation judges the phase by the first. One of weight 0 is never asked for."""
    max_steps: int | None = None
    max_share: float = 1.0
    """The most of `train.max_steps` that it takes, so that a short run reaches the later phases."""
    epochs: int | None = None
    patience: int | None = None
    """`epochs` and `patience` default to those of `train`."""
    trainable: Callable[[str], bool] | None = None
    """Which parameters train, by name. By default, those that the model itself leaves trainable."""
    fresh_optimizer: bool = True
    begin: Callable[[Any, Step], None] | None = None
    """Changes the whole model, on its device and without gradient, before the phase's first step."""
    rewrite: Callable[[list[Row], Step], list[Row]] | None = None
    """Changes a worker's rows before each step, without gradient: noise, generation, a checker."""
    decodes: bool = False
    """Whether `derive` and `rewrite` need `Step.model`."""

    @property
    def judged_by(self) -> str:
        return self.judge or next(name for name, weight in self.weights.items() if weight)


@dataclass(frozen=True)
class Step:
    """What a family is told about the work in hand."""

    phase: str
    number: int
    """The optimizer step, from 1. It is 0 in validation and for `derive`."""
    weights: Mapping[str, float]
    """The losses that are wanted."""
    tokenizer: Tokenizer
    device: torch.device
    seed: tuple[int, ...]
    group: Group
    model: Any = None
    """The model so far, whole and in evaluation mode, for a phase that `decodes`."""
    whole_batch: Callable[[], list[Row]] = list
    """Every worker's rows, as they were before any `rewrite`."""
    examples: Shards | None = None
    """In training, all the prepared training rows."""

    def rng(self, row: Row) -> np.random.Generator:
        """Randomness for one example, the same whichever worker has it."""
        import numpy as np

        return np.random.default_rng([*self.seed, self.number, row["position"]])
