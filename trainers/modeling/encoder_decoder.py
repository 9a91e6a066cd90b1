"""An encoder-decoder's forward pass: on packed rows for BART, and padded for the rest.

A row has `passages`, each of which is encoded by itself, and `labels`.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices
from trainers.modeling.output_layer import Reader, Result, read_output
from trainers.modeling.packing import PackedMask, end_to_end, positions, takes_packed_rows
from trainers.modeling.padding import on_device, pad, real_places

PACKED_KINDS = ("bart",)


def _embedded(stack: Any, sequences: Sequence[list[int]], places: Sequence[Indices]) -> Tensor:
    ids = on_device([list(itertools.chain(*sequences))], stack.device)
    states = stack.embed_tokens(ids) + stack.embed_positions(ids, position_ids=positions(places, ids.device))
    return functional.dropout(stack.layernorm_embedding(states), stack.dropout, stack.training)


def _packed_states(model: Any, rows: list[Row]) -> Tensor:
    """The states of every passage's tokens, end to end."""
    encoder, passages = model.get_encoder(), [passage for row in rows for passage in row["passages"]]
    places = end_to_end(list(map(len, passages)))
    states, mask = _embedded(encoder, passages, places), PackedMask(places, places, False)
    for layer in encoder.layers:
        states = layer(states, mask)
    return states


def _read_packed(model: Any, rows: list[Row], prefix: list[int], read: Reader[Result]) -> Result:
    decoder, inputs = model.get_decoder(), [prefix + row["labels"][:-1] for row in rows]
    places = end_to_end(list(map(len, inputs)))
    sources = end_to_end([sum(map(len, row["passages"])) for row in rows])
    own, across = PackedMask(places, places, True), PackedMask(places, sources, False)
    memory, states = _packed_states(model, rows), _embedded(decoder, inputs, places)
    for layer in decoder.layers:
        states = layer(states, own, memory, encoder_attention_mask=across, use_cache=False)
    scored = np.concatenate([row[len(prefix) - 1 :] for row in places])
    return read_output(model, lambda: model.lm_head(states) + model.final_logits_bias, scored, read)


def _as_attention_mask(model: Any, real: Tensor) -> Tensor:
    """With 2 axes, transformers waits for the device to see if it hides anything. Not all models take 4."""
    if model.config.model_type not in ("t5", "mt5"):
        return real
    return torch.zeros_like(real, dtype=model.dtype).masked_fill(~real, -torch.inf)[:, None, None]


def start_token(model: Any) -> int:
    """The first that the decoder reads, as `generate` chooses it."""
    settings = model.generation_config
    return int(
        settings.bos_token_id if settings.decoder_start_token_id is None else settings.decoder_start_token_id
    )


def encode(model: Any, rows: list[Row]) -> tuple[Tensor, Tensor]:
    """Encode each passage by itself, then lay each row's real tokens end to end for the decoder."""
    if takes_packed_rows(model.config):
        states = _packed_states(model, rows)[0]
    else:
        passages = [passage for row in rows for passage in row["passages"]]
        ids, real = pad(passages, 0, model.device)
        states = model.get_encoder()(input_ids=ids, attention_mask=_as_attention_mask(model, real))[0].flatten(
            0, 1
        )
        states = states.index_select(0, on_device(real_places(list(map(len, passages))), states.device))
    counts = [sum(map(len, row["passages"])) for row in rows]
    real = on_device(np.arange(max(counts)) < np.array(counts)[:, None], states.device)
    fused = states.new_zeros(real.numel(), states.shape[-1])
    return fused.index_copy(0, on_device(real_places(counts), states.device), states).unflatten(
        0, real.shape
    ), real


def read_labels(model: Any, rows: list[Row], prefix: list[int], read: Reader[Result]) -> Result:
    """`read` has the positions of every row's labels, end to end. The decoder reads `prefix` before them."""
    if takes_packed_rows(model.config):
        return _read_packed(model, rows, prefix, read)
    ids, _ = pad(inputs := [prefix + row["labels"][:-1] for row in rows], 0, model.device)
    states, real = encode(model, rows)
    options = {"decoder_input_ids": ids, "attention_mask": _as_attention_mask(model, real), "use_cache": False}
    options["encoder_outputs"] = BaseModelOutput(last_hidden_state=states)
    places = real_places(list(map(len, inputs)))
    scored = places[places % ids.shape[1] >= len(prefix) - 1]
    return read_output(model, lambda: model(**options).logits, scored, read)
