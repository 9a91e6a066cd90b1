"""Building, saving and loading FIRMA's model: the causal one, its own layers, and a baseline's shots."""

import functools
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_model, save_model

from data_pipeline.core.shards import Shards
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.causal import forward, stored
from trainers.causal import weights as causal
from trainers.contract.protocols import DataShape, MetaModel
from trainers.firma.model import FirmaModel, Prompted
from trainers.firma.prompts import Shot
from trainers.firma.settings import FirmaSettings
from trainers.modeling.names import SCRATCH

DESCRIPTION, OWN_LAYERS = "firma.json", "firma.safetensors"
# A chat template and a prompt, as a pretrained tokenizer spells them, and the part before the source.
FRAME_TOKENS, OPENING_TOKENS = 40, 32


def build(
    settings: FirmaSettings, tokenizer: Tokenizer, device: str, precision: str, shots: Sequence[Shot] = ()
) -> FirmaModel:
    return FirmaModel(causal.build(settings, tokenizer, device, precision), settings, tokenizer, shots)


def baseline(settings: FirmaSettings, tokenizer: Tokenizer, examples: Shards, seed: int) -> Prompted:
    chosen = stored.choose_shots(settings.shots, examples, seed)
    shots = [{"id": row["id"], "english": row["source"], "lean": row["reference"]} for row in chosen]
    if settings.name != SCRATCH:
        return Prompted(shots)
    torch.manual_seed(seed)
    return build(settings, tokenizer, "cpu", "fp32", shots)


def meta_model(settings: FirmaSettings, shape: DataShape) -> MetaModel:
    """The loss is the language model's. FIRMA's own layers are narrow, and their activations are left out."""
    language, in_4_bits = causal.without_weights(settings, shape.tokenizer)
    model = FirmaModel(language, settings, shape.tokenizer)
    sides = shape.source or settings.window // 2, shape.target or settings.window // 2
    tokens = min(FRAME_TOKENS + sum(sides), settings.window)
    scored = min(max(sides), tokens)
    opening = min(OPENING_TOKENS, tokens - scored)
    loss = functools.partial(forward.loss_on_shapes, language, tokens=tokens, scored=scored, opening=opening)
    wanted = settings.loss_weights()
    rows = 2 + 2 * ("round_trip" in wanted) + ("validity" in wanted)
    return MetaModel(model, loss, tokens, rows, in_4_bits, counted_tokens=max(tokens - FRAME_TOKENS, 1))


def _own_layers(model: FirmaModel) -> torch.nn.Module:
    layers = {"structure": model.structure, "validity": model.validity}
    return torch.nn.ModuleDict({name: layer for name, layer in layers.items() if layer is not None})


def _shape(settings: FirmaSettings) -> dict[str, object]:
    """The settings without which the saved weights are another model."""
    parts = sorted(settings.parts())
    shape = stored.adapter_shape(settings)
    shape |= {f"model.{key}": getattr(settings, key) for key in ["width", "layers", "heads"] * bool(parts)}
    return shape | {"the list of parts": parts + ["validity head"] * settings.has_validity_head()}


def save(model: Prompted, settings: FirmaSettings, folder: Path) -> None:
    stored.describe(folder / DESCRIPTION, settings, _shape(settings), model.shots)
    if isinstance(model, FirmaModel):
        causal.save(model.language, settings, folder)
        if model.structure or model.validity:
            save_model(_own_layers(model), str(folder / OWN_LAYERS))


def read_shots(folder: Path) -> list[Shot]:
    return stored.read_shots(folder / DESCRIPTION)


def load(
    folder: Path,
    settings: FirmaSettings,
    tokenizer: Tokenizer,
    device: str,
    precision: str,
    others: Sequence[str] = (),
) -> Prompted:
    if settings.endpoint:
        return Prompted(read_shots(folder))
    model = FirmaModel(
        causal.load(folder, settings, device, precision, others), settings, tokenizer, read_shots(folder)
    )
    if model.structure or model.validity:
        with causal.naming_a_misfit(folder):
            load_model(_own_layers(model), folder / OWN_LAYERS)
    return model


def for_generating(model: Prompted, settings: FirmaSettings, precision: str) -> Prompted:
    if isinstance(model, FirmaModel):
        model.language = causal.merged(model.language, settings, precision)
    return model


def check_saved(folder: Path, settings: FirmaSettings) -> None:
    stored.check_saved(folder / DESCRIPTION, settings, _shape(settings))
