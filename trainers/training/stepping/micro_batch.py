"""The most that one pass takes: the recipe's limits, lowered to what fits, and kept for a resume."""

import json
import math
from contextlib import suppress
from typing import Any

import torch

from data_pipeline.core.example import Row
from data_pipeline.core.storage import Location
from trainers.contract.settings import LAYOUT_KEYS, TrainSettings
from trainers.training.batches import load_of, micro_batches
from trainers.training.events import Report
from trainers.training.group import Group

RECORD = "micro_batch.json"
TAKE_NO_MEMORY = ("checkpoint_every", "keep_checkpoints", "profile")


def halved(rows: list[Row]) -> int | None:
    """A limit of tokens that splits these rows, if any does."""
    return math.ceil(load_of(rows) / 2) if len(rows) > 1 and load_of(rows) > 1 else None


def ways_to_fit(settings: TrainSettings, in_a_pass: bool) -> str:
    """The keys that have not been tried, for when no smaller micro-batch can help."""
    ways = {
        "set train.activation_checkpointing=true": in_a_pass and not settings.activation_checkpointing,
        "set train.zero_stage=3": settings.zero_stage < 3,
        "add workers (cluster.workers)": True,
        "set train.offload_optimizer=true": not settings.offload_optimizer,
        "set train.offload_parameters=true": settings.zero_stage == 3 and not settings.offload_parameters,
        "use shorter examples": in_a_pass,
    }
    listed = ", ".join(way for way, helps in ways.items() if helps)
    return f"{listed[0].upper()}{listed[1:]}, or use a larger device; `proofmill plan` finds a layout that fits."


class MicroBatch:
    """For one phase. It is lowered in tokens, so that a batch of short rows keeps its large passes."""

    def __init__(self, run: Location, settings: TrainSettings, group: Group, phase: int, report: Report) -> None:
        self._file, self._group, self._phase, self._report = run / RECORD, group, str(phase), report
        self._layout = {key: getattr(settings, key) for key in LAYOUT_KEYS if key not in TAKE_NO_MEMORY}
        card = torch.cuda.get_device_properties(group.device).total_memory if group.device.type == "cuda" else 0
        self._layout |= {"workers": group.size, "gpu_bytes": group.from_leader(card)}
        self._kept = self._read() if group.leads else {}
        self.rows = settings.micro_batch_size
        self.tokens = group.from_leader(self._kept.get(self._phase, 0)) or settings.micro_batch_tokens
        self._agreed = self.tokens

    def _read(self) -> dict[str, int]:
        """A record that is damaged or of another layout is passed over: the limit can be found again."""
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            record: Any = json.loads(self._file.read_bytes())
            if record["layout"] == self._layout:
                return {phase: max(int(tokens), 1) for phase, tokens in record["tokens"].items()}
        return {}

    @property
    def is_unlimited(self) -> bool:
        return not (self.rows or self.tokens)

    def split(self, rows: list[Row]) -> list[list[Row]]:
        return micro_batches(rows, self.rows, self.tokens)

    def keep(self, tokens: int) -> None:
        """For the next launch. Any worker may call it alone."""
        self._file.write_json({"layout": self._layout, "tokens": self._read() | {self._phase: tokens}})

    def agree(self, tokens: float, ran_out: bool) -> None:
        """All workers take this limit, if it is lower."""
        if tokens < (self._agreed or math.inf):
            self.tokens = self._agreed = int(tokens)
            if self._group.leads:
                self.keep(self.tokens)
            self._report({"event": "micro_batch", "tokens": self.tokens, "ran_out": ran_out})
