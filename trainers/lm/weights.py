"""Saving and loading the model: the shared weights, and a file that describes them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from data_pipeline.core.example import Row
from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.causal import stored
from trainers.causal import weights as causal
from trainers.lm.settings import LmSettings
from trainers.modeling.names import SCRATCH
from trainers.modeling.pretrained import model_config

DESCRIPTION = "lm.json"


def baseline(settings: LmSettings, tokenizer: Tokenizer, examples: Shards, seed: int) -> Any:
    """From scratch, it has the weights that training starts from. Others are not copied."""
    torch.manual_seed(seed)
    model: Any = (
        causal.build(settings, tokenizer, "cpu", "fp32") if settings.name == SCRATCH else torch.nn.Module()
    )
    model.shots = stored.choose_shots(settings.shots, examples, seed, ["conversation"])
    return model


def save(model: Any, settings: LmSettings, folder: Path) -> None:
    stored.describe(folder / DESCRIPTION, settings, stored.adapter_shape(settings), getattr(model, "shots", []))
    if not settings.baseline or settings.name == SCRATCH:
        causal.save(model, settings, folder)


def read_shots(folder: Path) -> list[Row]:
    return stored.read_shots(folder / DESCRIPTION)


def for_generating(folder: Path, settings: LmSettings, device: str, precision: str, others: Sequence[str]) -> Any:
    model: Any = torch.nn.Module()
    if not settings.endpoint:
        model = causal.merged(causal.load(folder, settings, device, precision, others), settings, precision)
    model.shots = read_shots(folder)
    return model


def check_saved(folder: Path, settings: LmSettings) -> None:
    stored.check_saved(folder / DESCRIPTION, settings, stored.adapter_shape(settings))


def hidden_size(settings: LmSettings) -> int:
    if settings.name == SCRATCH:
        return settings.width
    return int(model_config(settings.name, settings.revision).get_text_config(decoder=True).hidden_size)
