"""Fusion-in-Decoder over any transformers encoder-decoder. Closed-book is the case of one passage."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoConfig, AutoModelForSeq2SeqLM, BartConfig, GenerationConfig
from transformers.modeling_outputs import BaseModelOutput

from data_pipeline.example import Row
from data_pipeline.tokenizer import Tokenizer
from trainers.grounded.settings import GroundedSettings
from trainers.grounded.shared_beams import shared_across_beams
from trainers.settings import Decoding

DROPOUT_KEYS = ("dropout", "attention_dropout", "activation_dropout", "dropout_rate")


def from_scratch(settings: GroundedSettings, tokenizer: Tokenizer, positions: int) -> Any:
    config = BartConfig(
        vocab_size=tokenizer.size,
        d_model=settings.width,
        encoder_layers=settings.layers,
        decoder_layers=settings.layers,
        encoder_attention_heads=settings.heads,
        decoder_attention_heads=settings.heads,
        encoder_ffn_dim=4 * settings.width,
        decoder_ffn_dim=4 * settings.width,
        max_position_embeddings=positions,
        init_std=0.55 / settings.width**0.5,  # BART's 0.02 at its own width of 768
        pad_token_id=tokenizer.pad_id,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_id,
        decoder_start_token_id=tokenizer.eos_id,
        forced_eos_token_id=None,
    )
    return _with_plain_generation(AutoModelForSeq2SeqLM.from_config(_with_dropout(config, settings)), tokenizer)


def from_files(name: str | Path, settings: GroundedSettings, tokenizer: Tokenizer) -> Any:
    config = _with_dropout(AutoConfig.from_pretrained(name, trust_remote_code=False), settings)
    model = AutoModelForSeq2SeqLM.from_pretrained(
        name, config=config, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
    )
    if model.get_input_embeddings().num_embeddings < tokenizer.size:
        model.resize_token_embeddings(tokenizer.size)
    return _with_plain_generation(model, tokenizer)


def _with_dropout(config: Any, settings: GroundedSettings) -> Any:
    if settings.dropout is not None:
        config.update({key: settings.dropout for key in DROPOUT_KEYS if hasattr(config, key)})
    return config


def _with_plain_generation(model: Any, tokenizer: Tokenizer) -> Any:
    """Drop the model's own defaults: bart-base forbids repeating any three tokens, as formulas do."""
    model.generation_config = GenerationConfig(
        decoder_start_token_id=model.config.decoder_start_token_id,
        eos_token_id=tokenizer.eos_id,
        pad_token_id=tokenizer.pad_id,
    )
    return model


def pad(sequences: list[list[int]], filler: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Ids and their mask, as wide as the longest. The mask goes by length: padding may be the end token."""
    lengths = np.array([len(sequence) for sequence in sequences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, filler, np.int64)
    ids[mask] = np.concatenate(sequences)
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)


def encode(model: Any, rows: list[Row], tokenizer: Tokenizer) -> dict[str, Any]:
    """Encode each passage by itself, then lay each row's real tokens end to end for the decoder."""
    ids, mask = pad([passage for row in rows for passage in row["passages"]], tokenizer.pad_id, model.device)
    states = model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
    lengths = [sum(map(len, row["passages"])) for row in rows]
    fused_mask = torch.arange(max(lengths), device=ids.device) < ids.new_tensor(lengths)[:, None]
    fused = states.new_zeros(*fused_mask.shape, states.shape[-1]).index_put((fused_mask,), states[mask])
    return {"encoder_outputs": BaseModelOutput(last_hidden_state=fused), "attention_mask": fused_mask}


def decoder_prefix(model: Any, tokenizer: Tokenizer) -> list[int]:
    """What the model saw before every target in pretraining: `</s><s>` for BART. It is given, never scored."""
    return [model.config.decoder_start_token_id, *tokenizer.prefix]


def token_losses(model: Any, rows: list[Row], tokenizer: Tokenizer) -> torch.Tensor:
    """The negative log-likelihood of each label, row after row."""
    prefix = decoder_prefix(model, tokenizer)
    ids, mask = pad([prefix + row["labels"] for row in rows], tokenizer.pad_id, model.device)
    mask[:, : len(prefix)] = False
    scored = mask[:, 1:]
    # The output layer is the widest, so it sees the scored positions alone.
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: (inputs[0][scored],)):
        logits = model(**encode(model, rows, tokenizer), decoder_input_ids=ids[:, :-1], use_cache=False).logits
    return functional.cross_entropy(logits.float(), ids[mask], reduction="none")


def generate(model: Any, rows: list[Row], tokenizer: Tokenizer, decoding: Decoding) -> list[str]:
    prefix = decoder_prefix(model, tokenizer)
    beam_search = {"length_penalty": decoding.length_penalty, "early_stopping": True} if decoding.beams > 1 else {}
    config = GenerationConfig(num_beams=decoding.beams, max_new_tokens=decoding.max_new_tokens, **beam_search)
    starts = torch.tensor([prefix] * len(rows), device=model.device)
    with shared_across_beams(model, decoding.beams, len(prefix) + decoding.max_new_tokens) as sharing:
        encoded = encode(model, rows, tokenizer)
        written = model.generate(**encoded, **sharing, decoder_input_ids=starts, generation_config=config)
    return tokenizer.decode(written[:, len(prefix) :].tolist())
