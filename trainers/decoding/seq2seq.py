"""Decoders for the encoder-decoders of transformers.

BART and T5 are stepped here, on the model's own modules. A row's sequences pass through attention as the positions
of one, so they share the encoder's keys and values and their common past. transformers steps other models.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

from trainers.decoding.tree_cache import TreeCache
from trainers.modeling.encoder_decoder import encode, start_token
from trainers.modeling.padding import joined, pad


class SharingDecoder(ABC):
    logits: torch.Tensor
    can_join = True

    def __init__(
        self, model: Any, states: torch.Tensor, mask: torch.Tensor, prefixes: Sequence[list[int]]
    ) -> None:
        """`states` and their `mask` are the encoder's: one for each prefix, or one for them all."""
        self.model, self.stack = model, model.get_decoder()
        self.heads: int = model.config.decoder_attention_heads if self.is_bart else model.config.num_heads
        self.source_mask = None if mask.all() else mask[:, None, None]
        self.source = [
            tuple(self._by_head(project(states)).contiguous() for project in keys_and_values)
            for keys_and_values in self._source_projections()
        ]
        ids, real = pad(prefixes, 0, states.device)
        self.cache = TreeCache(real)
        causal = torch.ones(1, ids.shape[1], ids.shape[1], dtype=torch.bool, device=ids.device).tril()
        hidden = self._forward(ids, self.cache.positions, causal)
        self.logits = self._project(hidden.take_along_dim(self.cache.lengths[:, None, None] - 1, 1))

    @property
    def is_bart(self) -> bool:
        return bool(self.model.config.model_type == "bart")

    def fork(self) -> Self:
        """Another decoder that has read the same prefixes. Call it before `advance`."""
        other = copy.copy(self)
        other.cache = copy.copy(self.cache)
        return other

    def advance(self, rows: torch.Tensor | None, parents: torch.Tensor, tokens: torch.Tensor) -> None:
        if rows is not None:
            self._keep_sources(rows)
        cache = self.cache
        cache.branch(rows, parents)
        hidden = self._forward(tokens, cache.lengths[:, None] - 1, cache.visible[:, :, : cache.used])
        self.logits = self._project(hidden)

    def keep(self, rows: torch.Tensor) -> None:
        self._keep_sources(rows)
        self.cache.keep(rows)
        self.logits = self.logits[rows]

    def join(self, other: Self) -> None:
        """Put another's rows after these."""
        (ours, our_mask), (theirs, their_mask) = self._source_of_each_row(), other._source_of_each_row()
        self.source_mask = joined(our_mask, their_mask, 3)
        width = int(self.source_mask.sum(dim=3).max())  # the longest source may have left
        self.source_mask = self.source_mask[..., :width]
        self.source = [
            tuple(
                joined(first[:, :, :width], second[:, :, :width], 2) for first, second in zip(*pair, strict=True)
            )
            for pair in zip(ours, theirs, strict=True)
        ]
        self.cache.join(other.cache)
        self.logits = torch.cat([self.logits, other.logits])

    def _keep_sources(self, rows: torch.Tensor) -> None:
        if len(self.source[0][0]) > 1:
            self.source = [(keys[rows], values[rows]) for keys, values in self.source]
            self.source_mask = None if self.source_mask is None else self.source_mask[rows]

    def _source_of_each_row(self) -> tuple[list[list[torch.Tensor]], torch.Tensor]:
        keys, shape = self.source[0][0], (len(self.logits), -1, -1, -1)
        mask = (
            keys.new_ones(1, 1, 1, keys.shape[2], dtype=torch.bool)
            if self.source_mask is None
            else self.source_mask
        )
        return [[held.expand(shape) for held in layer] for layer in self.source], mask.expand(shape)

    def _by_head(self, states: torch.Tensor) -> torch.Tensor:
        return torch.unflatten(states, -1, (self.heads, -1)).transpose(1, 2)

    def _attend_to_past(
        self, layer: int, hidden: torch.Tensor, projections: Sequence[Any], mask: torch.Tensor, scale: float
    ) -> torch.Tensor:
        queries, keys, values = (self._by_head(project(hidden)) for project in projections)
        keys, values = self.cache.store(layer, keys, values)
        found = functional.scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
        return found.transpose(1, 2).flatten(2)

    def _attend_to_source(self, layer: int, queries: torch.Tensor, scale: float) -> torch.Tensor:
        keys, values = self.source[layer]
        folded = self._by_head(queries.reshape(len(keys), -1, queries.shape[-1]))
        found = functional.scaled_dot_product_attention(folded, keys, values, self.source_mask, scale=scale)
        return found.transpose(1, 2).reshape(queries.shape)

    @abstractmethod
    def _source_projections(self) -> list[tuple[Any, Any]]: ...

    @abstractmethod
    def _forward(self, tokens: torch.Tensor, positions: torch.Tensor, visible: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def _project(self, hidden: torch.Tensor) -> torch.Tensor: ...


class _Bart(SharingDecoder):
    def _source_projections(self) -> list[tuple[Any, Any]]:
        return [(layer.encoder_attn.k_proj, layer.encoder_attn.v_proj) for layer in self.stack.layers]

    def _forward(self, tokens: torch.Tensor, positions: torch.Tensor, visible: torch.Tensor) -> torch.Tensor:
        places = self.stack.embed_positions
        embedded = self.stack.embed_tokens(tokens) + places.weight[positions + places.offset]
        hidden: torch.Tensor = self.stack.layernorm_embedding(embedded)
        for number, layer in enumerate(self.stack.layers):
            own, cross = layer.self_attn, layer.encoder_attn
            projections = own.q_proj, own.k_proj, own.v_proj
            found = self._attend_to_past(number, hidden, projections, visible[:, None], own.scaling)
            hidden = layer.self_attn_layer_norm(hidden + own.out_proj(found))
            found = self._attend_to_source(number, cross.q_proj(hidden), cross.scaling)
            hidden = layer.encoder_attn_layer_norm(hidden + cross.out_proj(found))
            hidden = layer.final_layer_norm(hidden + layer.fc2(layer.activation_fn(layer.fc1(hidden))))
        return hidden

    def _project(self, hidden: torch.Tensor) -> torch.Tensor:
        return torch.Tensor.add_(self.model.lm_head(hidden), self.model.final_logits_bias)


class _T5(SharingDecoder):
    def _source_projections(self) -> list[tuple[Any, Any]]:
        attentions = (block.layer[1].EncDecAttention for block in self.stack.block)
        return [(attention.k, attention.v) for attention in attentions]

    def _forward(self, tokens: torch.Tensor, positions: torch.Tensor, visible: torch.Tensor) -> torch.Tensor:
        first = self.stack.block[0].layer[0].SelfAttention
        distances = (positions[..., None] - self.cache.positions[:, None, : self.cache.used]).clamp(min=0)
        longest = int(self.cache.lengths.max())
        by_distance = first.compute_bias(longest, 1)[0, :, :, 0]
        bias = by_distance[:, distances].transpose(0, 1).where(visible[:, None], -torch.inf)
        hidden: torch.Tensor = self.stack.embed_tokens(tokens)
        for number, (own, cross, feed_forward) in enumerate(block.layer for block in self.stack.block):
            attention = own.SelfAttention
            projections = attention.q, attention.k, attention.v
            found = self._attend_to_past(number, own.layer_norm(hidden), projections, bias, 1.0)
            hidden = hidden + attention.o(found)
            attention = cross.EncDecAttention
            found = self._attend_to_source(number, attention.q(cross.layer_norm(hidden)), 1.0)
            hidden = feed_forward(hidden + attention.o(found))
        return hidden

    def _project(self, hidden: torch.Tensor) -> torch.Tensor:
        config = self.model.config
        scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1.0
        logits: torch.Tensor = self.model.lm_head(self.stack.final_layer_norm(hidden) * scale)
        return logits


class PlainDecoder:
    """Any encoder-decoder, with a copy of everything for each sequence. Its prefixes must be of one length."""

    can_join = False
    """The library takes a token's position from the length of the cache, which all rows share."""

    def __init__(
        self, model: Any, states: torch.Tensor, mask: torch.Tensor, prefixes: Sequence[list[int]]
    ) -> None:
        self.model = model
        self.cache: Any = None
        self.states, self.mask = states.expand(len(prefixes), -1, -1), mask.expand(len(prefixes), -1)
        self._step(torch.tensor(prefixes, device=states.device), 1)

    def fork(self) -> Self:
        other = copy.copy(self)
        other.cache = copy.deepcopy(self.cache)
        return other

    def advance(self, rows: torch.Tensor | None, parents: torch.Tensor, tokens: torch.Tensor) -> None:
        rows = torch.arange(len(parents), device=parents.device) if rows is None else rows
        chosen = (rows[:, None] * self.logits.shape[1] + parents).flatten()
        self._reorder(chosen)
        self._step(tokens.reshape(-1, 1), tokens.shape[1])

    def keep(self, rows: torch.Tensor) -> None:
        """Of rows that have one sequence each."""
        self._reorder(rows)
        self.logits: torch.Tensor = self.logits[rows]

    def _reorder(self, sequences: torch.Tensor) -> None:
        self.states, self.mask = self.states[sequences], self.mask[sequences]
        self.cache.reorder_cache(sequences)

    def _step(self, tokens: torch.Tensor, width: int) -> None:
        encoded = BaseModelOutput(last_hidden_state=self.states)
        output = self.model(
            encoder_outputs=encoded,
            attention_mask=self.mask,
            decoder_input_ids=tokens,
            cache=self.cache,
            use_cache=True,
        )
        self.cache = output.cache
        self.logits = output.logits[:, -1].unflatten(0, (-1, width))


def decoder_kind(model: Any) -> type[SharingDecoder] | type[PlainDecoder]:
    # In fp16, transformers clamps T5's activations, which overflow.
    if model.config.model_type == "t5" and model.dtype != torch.float16:
        return _T5
    return _Bart if model.config.model_type == "bart" else PlainDecoder


def decoder_for(model: Any, sources: Sequence[list[int]]) -> SharingDecoder | PlainDecoder:
    """One that has encoded the sources, and read the model's start token."""
    states, mask = encode(model, [{"passages": [source]} for source in sources])
    return decoder_kind(model)(model, states, mask, [[start_token(model)]] * len(sources))
