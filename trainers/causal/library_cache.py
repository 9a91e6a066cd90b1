"""Decoding any causal model on transformers' own cache, padded on the left as `generate` has it."""

import copy
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from transformers import GenerationConfig, cache_utils

from trainers.decoding.scheduler import Continuation
from trainers.modeling.padding import joined, on_device

# The layers whose whole state `join` knows.
JOINABLE = (
    *(cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer, cache_utils.DummyLayer),
    *(cache_utils.LinearAttentionLayer, cache_utils.LinearAttentionAndFullAttentionLayer),
)


def model_inputs(model: Any, pieces: Sequence[Sequence[int] | Tensor]) -> dict[str, Tensor]:
    """The pieces end to end, as one row of ids, or of embeddings if any piece is given so."""
    table = model.get_input_embeddings()
    ids = [token for piece in pieces if not isinstance(piece, Tensor) for token in piece]
    tokens = on_device(ids, table.weight.device).long()
    if not any(isinstance(piece, Tensor) for piece in pieces):
        return {"input_ids": tokens[None]}
    embedded = iter(table(tokens).split([len(piece) for piece in pieces if not isinstance(piece, Tensor)]))
    rows = [piece if isinstance(piece, Tensor) else next(embedded) for piece in pieces]
    return {"inputs_embeds": torch.cat(rows)[None]}


def _padded_left(model: Any, sequences: Sequence[Continuation]) -> tuple[dict[str, Tensor], Tensor]:
    """The model's inputs, and their mask."""
    [(name, packed)] = model_inputs(
        model, [p for one in sequences for p in (one.request.prompt, one.tokens)]
    ).items()
    lengths = [sequence.length for sequence in sequences]
    padded = torch.nn.utils.rnn.pad_sequence(packed[0].split(lengths), batch_first=True, padding_side="left")
    gaps = padded.shape[1] - on_device(lengths, padded.device)
    return {name: padded}, (torch.arange(padded.shape[1], device=padded.device) >= gaps[:, None]).long()


class LibraryRows:
    def __init__(self, model: Any, sequences: Sequence[Continuation]) -> None:
        self.model = model
        self.cache: Any = None
        self._accepted = set(inspect.signature(model.forward).parameters)
        inputs, self.mask = _padded_left(model, sequences)
        self._step(inputs)

    def _step(self, inputs: dict[str, Tensor]) -> None:
        [new] = (tensor.shape[1] for tensor in inputs.values())
        optional = {"position_ids": (self.mask.cumsum(dim=1)[:, -new:] - 1).clamp(min=0), "logits_to_keep": 1}
        options = {name: value for name, value in optional.items() if name in self._accepted}
        # A model with no attention would apply the whole mask to its one new token.
        mask = None if self.cache is not None and all(self.cache.is_linear) else self.mask
        output = self.model(**inputs, **options, attention_mask=mask, cache=self.cache, use_cache=True)
        self.cache, self.logits = output.get("cache"), output.logits[:, -1:]

    @property
    def can_join(self) -> bool:
        return type(self.cache) is cache_utils.DynamicCache and all(
            type(layer) in JOINABLE for layer in self.cache.layers
        )

    def fork(self) -> Self:
        other = copy.copy(self)
        other.cache = copy.deepcopy(self.cache)
        return other

    def advance(self, rows: Tensor | None, parents: Tensor, tokens: Tensor) -> None:
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
        self._step({"input_ids": tokens})

    def keep(self, rows: Tensor) -> None:
        self.mask, self.logits = self.mask[rows], self.logits[rows]
        self.cache.reorder_cache(rows)
        if self.can_join:  # or the rows would grow wider for as long as others join
            self.mask = self.mask[:, -int(self.mask.sum(dim=1).max()) :]
            self._fit_to_mask()

    def join(self, other: Self) -> None:
        self.mask, self.logits = (
            joined(self.mask, other.mask, 1, left=True),
            torch.cat([self.logits, other.logits]),
        )
        for ours, theirs in zip(self.cache.layers, other.cache.layers, strict=True):
            if getattr(ours, "keys", None) is not None:
                ours.keys = joined(ours.keys, theirs.keys, 2, left=True)
                ours.values = joined(ours.values, theirs.values, 2, left=True)
            for name in ("conv_states", "recurrent_states"):
                for key, state in getattr(ours, name, {}).items():
                    if state is not None:
                        getattr(ours, name)[key] = torch.cat([state, getattr(theirs, name)[key]])
        self._fit_to_mask()

    def _fit_to_mask(self) -> None:
        width = self.mask.shape[1]
        for layer in self.cache.layers:
            if getattr(layer, "keys", None) is not None:
                layer.keys, layer.values = layer.keys[:, :, -width:], layer.values[:, :, -width:]
            if hasattr(layer, "cumulative_length"):
                layer.cumulative_length = width
            if hasattr(layer, "cumulative_length_linear"):
                layer.cumulative_length_linear.fill_(width)


def has_usable_cache(model: Any) -> bool:
    """Whether the model's whole state is in a cache whose rows can be reordered. One token is read to see."""
    cache = model(**model_inputs(model, [[0]]), use_cache=True).get("cache")
    return type(cache) is cache_utils.DynamicCache or "reorder_cache" in vars(type(cache))


class UncachedBatch:
    """For the few models that keep their state elsewhere, such as RWKV: each step reads each sequence anew."""

    can_join = True

    def __init__(self, model: Any) -> None:
        self._model = model

    def size(self, sequences: Sequence[Continuation], written: Callable[[Continuation], int]) -> int:
        return 0

    def logits(self, sequences: Sequence[Continuation]) -> Tensor:
        inputs = (model_inputs(self._model, [one.request.prompt, one.tokens]) for one in sequences)
        return torch.cat([self._model(**row, use_cache=False).logits[:, -1].clone() for row in inputs]).float()


def search_beams(
    model: Any, sequences: Sequence[Continuation], stops: Collection[int], beams: int, length_penalty: float
) -> list[list[int]]:
    """By the library's search, with none of the model's own generation settings. All have the same limit."""
    inputs, mask = _padded_left(model, sequences)
    own, model.generation_config = model.generation_config, GenerationConfig()
    try:
        found = model.generate(
            **inputs,
            attention_mask=mask,
            num_beams=beams,
            length_penalty=length_penalty,
            max_new_tokens=sequences[0].limit,
            eos_token_id=sorted(stops) or None,
            pad_token_id=min(stops, default=0),
        )
    finally:
        model.generation_config = own
    rows = found[:, mask.shape[1] if "input_ids" in inputs else 0 :].tolist()
    return [row[: next((n for n, token in enumerate(row, 1) if token in stops), len(row))] for row in rows]
