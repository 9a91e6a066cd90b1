"""`history.jsonl`: a line per optimizer step, each step once."""

import json
import os
import uuid
from pathlib import Path
from typing import TypedDict, cast

from data_pipeline.core.local_copies import scratch
from data_pipeline.core.storage import Location

HISTORY = "history.jsonl"
TIMINGS = ("seconds", "tokens_per_second", "mfu", "peak_memory_gib", "data_wait_share")
"""The keys that differ between two runs of one recipe."""


class Validation(TypedDict, total=False):
    """What a step with a validation adds to its line. A figure that is not finite is None."""

    valid_loss: float | None
    valid_losses: dict[str, float | None]
    valid_perplexity: float | None
    judge: str
    """The name of `valid_loss`, where it gives no perplexity."""
    initial_valid_loss: float | None
    initial_valid_perplexity: float | None
    """Before training; on the line of step 1."""


class Usage(TypedDict, total=False):
    """What a step took. Runs of 0.1.0 have none of it."""

    seconds: float
    flops: int | None
    mfu: float | None
    """Model FLOPs utilisation: `flops` a second, as a share of the cards' peak."""
    peak_memory_gib: float
    data_wait_share: float


class HistoryLine(Validation, Usage):
    step: int
    loss: float
    losses: dict[str, float]
    phase: str
    epoch: int
    learning_rate: float
    gradient_norm: float | None
    examples: int
    tokens: int
    tokens_per_second: float


def _whole_lines(file: Location) -> list[bytes]:
    # A kill can leave the last line without its end.
    return file.read_bytes().split(b"\n")[:-1] if file.exists() else []


def read_history(run: Location) -> list[HistoryLine]:
    return cast("list[HistoryLine]", (run / HISTORY).read_json_lines()) if (run / HISTORY).exists() else []


class History:
    """Grows line by line on a local disk. Elsewhere a local copy grows, and is uploaded with each checkpoint."""

    def __init__(self, run: Location) -> None:
        self._file = run / HISTORY
        self._local = Path()

    def __len__(self) -> int:
        return len(_whole_lines(self._file))

    def rewind(self, step: int) -> None:
        self._file.write_bytes(b"".join(line + b"\n" for line in _whole_lines(self._file)[:step]))
        self._local = Path(self._file.path)
        if not self._file.is_local:
            self._local = scratch() / uuid.uuid4().hex
            self._file.download(self._local)

    def append(self, line: HistoryLine) -> None:
        with self._local.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, allow_nan=False) + "\n")

    def make_durable(self) -> None:
        if self._file.is_local:
            with self._local.open("rb") as file:
                os.fsync(file.fileno())
        else:
            self._file.upload(self._local)
