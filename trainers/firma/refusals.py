"""Combinations of settings, models and tools that cannot work, refused before Ray starts."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from data_pipeline.core.errors import InputError
from data_pipeline.core.settings import SPLITS
from trainers.contract.settings import SCRATCH, Decoding, TrainSettings
from trainers.firma.settings import SCRATCH_POSITIONS, FirmaSettings, check_parts

if TYPE_CHECKING:
    from data_pipeline.prepare.records import Records


def check_decoding(settings: FirmaSettings, decoding: Decoding) -> None:
    check_parts(decoding.without, "eval.without")
    decoding.endpoint.check()
    if settings.endpoint:
        decoding.endpoint.variable_for(settings.endpoint)
    if lacking := [part for part in decoding.without if part not in settings.parts()]:
        raise InputError(f"eval.without: this model has no part {lacking[0]} to switch off.")
    for key, needs_lean in (
        ("eval.round_trip=true", decoding.round_trip),
        ("eval.select=lean", decoding.select == "lean"),
        (f"eval.samples={decoding.samples}", decoding.samples and decoding.select == "greedy"),
    ):
        if needs_lean and not decoding.check_lean:
            raise InputError(f"{key} needs Lean's verdicts, and eval.check_lean is false.")
    if decoding.select != "greedy" and not decoding.samples:
        raise InputError(f"eval.select={decoding.select} chooses among samples. Set eval.samples, as in 8.")
    if decoding.select == "head" and not settings.has_validity_head():
        raise InputError("eval.select=head: this model has no validity head, since it had no validity loss.")
    if settings.endpoint and decoding.beams > 1:
        raise InputError(f"eval.beams={decoding.beams}: model.endpoint cannot search beams.")


def check_training(settings: FirmaSettings, train: TrainSettings) -> None:
    if settings.quantization != "none" and train.zero_stage == 3 and not settings.baseline:
        raise InputError(
            "model.quantization=4bit cannot go with train.zero_stage=3, which cannot shard packed weights. "
            "Use stage 2, or model.quantization=none."
        )


def check_lean(settings: FirmaSettings, records: Records, decoding: Decoding | None, training: bool) -> None:
    from data_pipeline.core.shards import read_shard
    from evaluators.checkers.lean import require_lean

    def headers(splits: list[str]) -> list[str]:
        files = [file for split in splits for file in records.files(split)]
        return sorted({header for file in files for header in read_shard(file)["header"].unique().to_pylist()})

    needs = []
    if training and settings.has_validity_head():
        needs.append(
            (settings.lean, "model.lean", ["train"], "To train without Lean, set model.weights.validity=0.")
        )
    if decoding and decoding.check_lean:
        splits = list(getattr(decoding, "splits", SPLITS))
        needs.append((decoding.lean, "eval.lean", splits, "To score without Lean, set eval.check_lean=false."))
    for lean, key, splits, _ in needs:
        try:
            require_lean(lean, key, headers(splits))
        except InputError as error:
            raise InputError(" ".join([str(error), *(remedy for *_, remedy in needs)])) from error


def check_model(settings: FirmaSettings, decoding: Decoding, folder: Path | None) -> None:
    if settings.endpoint:
        return
    positions = SCRATCH_POSITIONS
    if settings.name != SCRATCH:
        from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL
        from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES as MASKED

        from trainers.modeling.pretrained import fetch_model

        name = str(folder) if folder and not settings.is_frozen() else settings.name
        config = fetch_model(name, settings.revision)
        is_encoder = config.model_type in MASKED and not getattr(config, "is_decoder", False)
        if config.is_encoder_decoder or is_encoder or config.model_type not in CAUSAL:
            raise InputError(f"model.name={settings.name} is not a causal language model, as Qwen and Llama are.")
        if not getattr(config.get_text_config(), "num_attention_heads", None):
            raise InputError(f"model.name={settings.name} has no attention, so it cannot be decoded in batches.")
        positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 1 << 30
    if folder:
        from trainers.firma.weights import check_base

        check_base(folder, settings)
    if settings.window + decoding.max_new_tokens >= positions:
        raise InputError(
            f"model.window={settings.window} and eval.max_new_tokens={decoding.max_new_tokens}: "
            f"the model has room for {positions:,} tokens in all, with its prompt."
        )
