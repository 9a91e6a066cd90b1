"""An encoder-decoder's forward pass: on packed rows for BART, and padded for the rest.

A row has `passages`, each of which is encoded by itself, and `labels`.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices
from trainers.modeling.packing import PackedMask, end_to_end, positions, takes_packed_rows
from trainers.modeling.padding import pad

PACKED_KINDS = ("bart",)


def _embedded(stack: Any, sequences: Sequence[list[int]], places: Sequence[Indices]) -> Tensor:
    ids = torch.tensor([list(itertools.chain(*sequences))], device=stack.device)
    states = stack.embed_tokens(ids) + stack.embed_positions(ids, position_ids=positions(places, ids.device))
    return functional.dropout(stack.layernorm_embedding(states), stack.dropout, stack.training)


def _packed_states(model: Any, rows: list[Row]) -> Tensor:
    """The states of every passage's tokens, end to end."""
    encoder, passages = model.get_encoder(), [passage for row in rows for passage in row["passages"]]
    places = end_to_end(list(map(len, passages)))
    states, mask = _embedded(encoder, passages, places), PackedMask(places, places, False, model.device)
    for layer in encoder.layers:
        states = layer(states, mask)
    return states


def _packed_logits(model: Any, rows: list[Row], prefix: list[int]) -> Tensor:
    decoder, inputs = model.get_decoder(), [prefix + row["labels"][:-1] for row in rows]
    places = end_to_end(list(map(len, inputs)))
    read = end_to_end([sum(map(len, row["passages"])) for row in rows])
    own, across = PackedMask(places, places, True, model.device), PackedMask(places, read, False, model.device)
    memory, states = _packed_states(model, rows), _embedded(decoder, inputs, places)
    for layer in decoder.layers:
        states = layer(states, own, memory, encoder_attention_mask=across, use_cache=False)
    scored = torch.tensor([place for row in places for place in row[len(prefix) - 1 :]], device=model.device)
    return torch.Tensor.add_(model.lm_head(states[0].index_select(0, scored)), model.final_logits_bias)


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
        ids, mask = pad([passage for row in rows for passage in row["passages"]], 0, model.device)
        states = model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state[mask]
    lengths = torch.tensor(counts := [sum(map(len, row["passages"])) for row in rows], device=model.device)
    fused_mask = torch.arange(max(counts), device=model.device) < lengths[:, None]
    return states.new_zeros(*fused_mask.shape, states.shape[-1]).index_put((fused_mask,), states), fused_mask


def logits(model: Any, rows: list[Row], prefix: list[int]) -> Tensor:
    """For every row's labels, end to end. The decoder reads `prefix` before them."""
    if takes_packed_rows(model.config):
        return _packed_logits(model, rows, prefix)
    ids, mask = pad([prefix + row["labels"] for row in rows], 0, model.device)
    mask[:, : len(prefix)] = False
    scored = mask[:, 1:]
    states, read = encode(model, rows)
    encoded = {"encoder_outputs": BaseModelOutput(last_hidden_state=states), "attention_mask": read}
    # The output layer is the widest, so it sees the scored positions alone.
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: inputs[0][scored][None]):
        return Tensor.squeeze(model(**encoded, decoder_input_ids=ids[:, :-1], use_cache=False).logits, 0)
