"""Fusion-in-Decoder over any transformers encoder-decoder. Closed-book is the case of one passage."""

import math
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, BartConfig, GenerationConfig

from data_pipeline.core.example import Row
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.protocols import DataShape, MetaModel
from trainers.grounded.settings import SCRATCH_POSITIONS, GroundedSettings
from trainers.modeling.encoder_decoder import PACKED_KINDS, read_labels
from trainers.modeling.names import SCRATCH
from trainers.modeling.output_layer import losses_of
from trainers.modeling.packing import allow_packing
from trainers.modeling.pretrained import from_config, load_pretrained, load_tokenizer, model_config
from trainers.modeling.pretrained import save_pretrained as save_pretrained


def from_scratch(settings: GroundedSettings, tokenizer: Tokenizer) -> Any:
    config = BartConfig(
        vocab_size=tokenizer.size,
        d_model=settings.width,
        encoder_layers=settings.layers,
        decoder_layers=settings.layers,
        encoder_attention_heads=settings.heads,
        decoder_attention_heads=settings.heads,
        encoder_ffn_dim=4 * settings.width,
        decoder_ffn_dim=4 * settings.width,
        max_position_embeddings=SCRATCH_POSITIONS,
        init_std=0.55 / settings.width**0.5,  # BART's 0.02 at its own width of 768
        pad_token_id=tokenizer.pad_id,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_id,
        decoder_start_token_id=tokenizer.eos_id,
        forced_eos_token_id=None,
    )
    return _with_plain_generation(from_config(AutoModelForSeq2SeqLM, config, settings.dropout), tokenizer)


def from_files(name: str | Path, settings: GroundedSettings, tokenizer: Tokenizer) -> Any:
    model = load_pretrained(AutoModelForSeq2SeqLM, name, settings.revision, settings.dropout, dtype=torch.float32)
    if model.get_input_embeddings().num_embeddings < tokenizer.size:
        model.resize_token_embeddings(tokenizer.size)
    return _with_plain_generation(model, tokenizer)


def from_pretrained(settings: GroundedSettings, tokenizer: Tokenizer) -> Any:
    """The model before training. A step separator that its tokenizer gained starts near the end token.

    The row that it would get is no use. T5's spare rows are all but equal to a hundred others, which take most of
    its probability. The mean of the rows, which resizing gives, is never the likeliest.
    """
    model = from_files(settings.name, settings, tokenizer)
    known = len(load_tokenizer(settings.name, settings.revision))
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        for added in range(known, tokenizer.size):
            rows = layer.weight.data  # this reads it whole
            rows[added] = torch.normal(rows[tokenizer.eos_id], rows[:known].std(dim=0) / 2)
    return model


def _with_plain_generation(model: Any, tokenizer: Tokenizer) -> Any:
    """Drop the model's own defaults: bart-base forbids repeating any three tokens, as formulas do."""
    model.generation_config = GenerationConfig(
        decoder_start_token_id=model.config.decoder_start_token_id,
        eos_token_id=tokenizer.eos_id,
        pad_token_id=tokenizer.pad_id,
    )
    return allow_packing(model, PACKED_KINDS)


def decoder_prefix(model: Any, tokenizer: Tokenizer) -> list[int]:
    """What the model saw before every target in pretraining: `</s><s>` for BART. It is given, never scored."""
    return [model.config.decoder_start_token_id, *tokenizer.prefix]


def token_losses(model: Any, rows: list[Row], tokenizer: Tokenizer, summed: bool = False) -> torch.Tensor:
    """The negative log-likelihood of each label, row after row, or their sum."""
    losses = losses_of([label for row in rows for label in row["labels"]], summed)
    return read_labels(model, rows, decoder_prefix(model, tokenizer), losses)


def meta_model(settings: GroundedSettings, shape: DataShape) -> MetaModel:
    if settings.name == SCRATCH:
        model = from_scratch(settings, shape.tokenizer)
    else:
        config = model_config(settings.name, settings.revision)
        model = allow_packing(from_config(AutoModelForSeq2SeqLM, config, settings.dropout), PACKED_KINDS)
    passages = 1 if settings.titles_only else max(settings.references, 1)
    source = shape.source or passages * settings.passage_tokens
    passages = min(passages, source)
    row: Row = {
        "passages": [[0] * math.ceil(source / passages)] * passages,
        "labels": [0] * (shape.target or settings.target_tokens),
    }
    tokens = source + len(row["labels"])
    return MetaModel(model, lambda rows: token_losses(model, [row] * rows, shape.tokenizer, summed=True), tokens)
