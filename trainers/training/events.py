"""What the loop reports as it goes. Events are plain dictionaries, which travel between processes."""

from collections.abc import Callable
from typing import Literal, TypedDict

from trainers.training.history import HistoryLine


class Started(TypedDict):
    event: Literal["start"]
    step: int
    """That of the checkpoint which training resumes from, or 0."""
    passed_over: list[int]
    """The steps of later checkpoints that are unfinished or damaged."""


class PhaseStarted(TypedDict):
    event: Literal["phase"]
    name: str
    step: int
    last_step: int


class Stepped(TypedDict):
    event: Literal["step"]
    line: HistoryLine


class Validating(TypedDict):
    event: Literal["validating"]
    done: int
    total: int


class MicroBatchLowered(TypedDict):
    event: Literal["micro_batch"]
    tokens: int
    ran_out: bool
    """Or else the limit is from measuring smaller passes."""


class Saved(TypedDict):
    event: Literal["saved"]
    step: int


class WaitingForRows(TypedDict):
    """Training stops until the driver has made the rows of the phase with this number."""

    event: Literal["interlude"]
    phase: int


Event = Started | PhaseStarted | Stepped | Validating | MicroBatchLowered | Saved | WaitingForRows
Report = Callable[[Event], bool | None]
"""Hears each event, on worker 0. Answering True to a step saves a checkpoint and stops training."""
