"""BART's two stacks on packed rows."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices
from trainers.modeling.packing import PackedMask, end_to_end, positions

KINDS = ("bart",)


def _embedded(stack: Any, sequences: Sequence[list[int]], places: Sequence[Indices]) -> Tensor:
    ids = torch.tensor([list(itertools.chain(*sequences))], device=stack.device)
    states = stack.embed_tokens(ids) + stack.embed_positions(ids, position_ids=positions(places, ids.device))
    return functional.dropout(stack.layernorm_embedding(states), stack.dropout, stack.training)


def encoded(model: Any, rows: list[Row]) -> Tensor:
    """The states of every passage's tokens, end to end."""
    encoder, passages = model.get_encoder(), [passage for row in rows for passage in row["passages"]]
    places = end_to_end(list(map(len, passages)))
    states, mask = _embedded(encoder, passages, places), PackedMask(places, places, False, model.device)
    for layer in encoder.layers:
        states = layer(states, mask)
    return states


def logits(model: Any, rows: list[Row], prefix: list[int]) -> Tensor:
    """For every row's labels, end to end."""
    decoder, inputs = model.get_decoder(), [prefix + row["labels"][:-1] for row in rows]
    places = end_to_end(list(map(len, inputs)))
    read = end_to_end([sum(map(len, row["passages"])) for row in rows])
    own, across = PackedMask(places, places, True, model.device), PackedMask(places, read, False, model.device)
    memory, states = encoded(model, rows), _embedded(decoder, inputs, places)
    for layer in decoder.layers:
        states = layer(states, own, memory, encoder_attention_mask=across, use_cache=False)
    scored = torch.tensor([place for row in places for place in row[len(prefix) - 1 :]], device=model.device)
    return torch.Tensor.add_(model.lm_head(states[0].index_select(0, scored)), model.final_logits_bias)
