"""`state.json`: the counters of training, and the mark that a checkpoint is complete."""

import json
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from data_pipeline.core.errors import InputError, RunError
from data_pipeline.core.hashing import digest
from data_pipeline.core.storage import Location

FORMAT = 2
MARKER = "state.json"


class Damaged(RunError):
    def __init__(self, file: object) -> None:
        super().__init__(f"{file} is damaged. Run the same command again, to go on from a whole checkpoint.")


@dataclass
class Position:
    """All that training must remember beside tensors.

    The rate, the next batch and every random stream are functions of the seed and these counters.
    """

    seed: int
    data: str
    """A hash of the examples, since the position means nothing in other data."""
    step: int = 0
    phase: int = 0
    phase_step: int = 0
    phase_over: bool = False
    adam_steps: int = 0
    loss_scale: dict[str, float] | None = None
    best_step: int | None = None
    best_loss: float | None = None
    validations_since_best: int = 0
    initial_loss: float | None = None
    """The validation loss as the present phase began."""
    trained: list[str] = field(default_factory=list)
    """Parameters that any phase so far has trained. The others are as the model was built, and are not saved."""
    results: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """The last validation losses of each earlier phase, by its name."""
    latest_losses: dict[str, float | None] = field(default_factory=dict)


class State(TypedDict):
    format: int
    files: dict[str, dict[str, int]]
    """The CRC-32 of each share's `header` and `checksums`. Format 1 has the whole file's, as `crc32`."""
    position: dict[str, Any]
    """The fields of `Position`."""
    shapes: NotRequired[dict[str, list[int]]]
    """Of each whole tensor. In format 1 the shares hold whole tensors, and give their shapes."""
    digest: NotRequired[str]


def _digest(state: State) -> str:
    return digest(state["files"], state["position"], *([state["shapes"]] if state["format"] > 1 else []))


def write_state(folder: Location, state: State) -> None:
    (folder / MARKER).write_json({**state, "digest": _digest(state)})


def read_state(folder: Location) -> State:
    """Raises FileNotFoundError or `Damaged`."""
    try:
        state: State = json.loads((folder / MARKER).read_bytes())
        if state["format"] > FORMAT:
            raise InputError(f"{folder} was written by a later proofmill. Upgrade to go on with it.")
        content = _digest(state)
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(folder / MARKER) from error
    if state.get("digest", content if state["format"] == 1 else None) != content:
        raise Damaged(folder / MARKER)
    return state
