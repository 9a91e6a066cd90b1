"""What a saved model says of itself: the frozen weights that it needs, its shape, and a baseline's shots."""

import heapq
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from data_pipeline.core.errors import InputError
from data_pipeline.core.example import Row
from data_pipeline.core.hashing import fingerprint
from data_pipeline.core.shards import Shards
from trainers.causal import weights
from trainers.causal.settings import CausalSettings

SHORT_PAIR = 300
"""In characters."""

Shape = Mapping[str, object]
"""The settings without which the saved weights are another model."""


def choose_shots(count: int, examples: Shards, seed: int, columns: Sequence[str] = ()) -> list[Row]:
    """Short training rows. No tokenizer has a say in them, so all baselines get the same."""
    if count > len(examples):
        raise InputError(f"model.shots={count}: there are only {len(examples):,} training pairs.")

    def turn(row: Row) -> tuple[int, int]:
        return max(len(row["source"]) + len(row["reference"]), SHORT_PAIR), fingerprint(str(seed), row["id"])

    rows = examples.rows(range(len(examples)) if count else (), ["id", "source", "reference", *columns])
    return heapq.nsmallest(count, rows, key=turn)


def adapter_shape(settings: CausalSettings) -> dict[str, object]:
    return {f"model.{key}": getattr(settings, key) for key in ["lora_rank", "lora_alpha"] * settings.has_adapter()}


def describe(file: Path, settings: CausalSettings, shape: Shape, shots: Sequence[Mapping[str, Any]]) -> None:
    description = {"base": weights.base_of(settings), "shape": shape, "shots": shots}
    file.write_text(json.dumps(description, indent=2, ensure_ascii=False), encoding="utf-8")


def read_shots(file: Path) -> list[Any]:
    return list(json.loads(file.read_bytes())["shots"])


def check_saved(file: Path, settings: CausalSettings, shape: Shape) -> None:
    """Refuse to put what was saved into another shape, or on other frozen weights, than it was made with."""
    description = json.loads(file.read_bytes())
    weights.check_base(description["base"], settings, file.parent)
    for key, ours in shape.items():
        if (theirs := description["shape"].get(key, ours)) != ours:
            raise InputError(f"{file.parent} holds another model: {key} is {theirs} there and {ours} here.")
