"""Transformers' own beam search, without the copying that takes most of its time.

Left alone, it keeps the encoder's keys and values once for each beam, and at every token copies them and the
decoder's whole cache. Here a row's beams share the encoder's, and the decoder's are changed in place.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from transformers import Cache, DynamicCache, DynamicLayer, EncoderDecoderCache


class _InPlaceLayer(DynamicLayer):  # type: ignore[misc]
    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.stores: list[torch.Tensor] = []

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start = self.get_seq_length()
        end = start + keys.shape[2]
        if not self.stores:
            self.lazy_initialization(keys, values)
            self.stores = [new.new_empty(*new.shape[:2], self.capacity, new.shape[3]) for new in (keys, values)]
        for store, new in zip(self.stores, (keys, values), strict=True):
            store[:, :, start:end] = new
        self.keys, self.values = (store[:, :, :end] for store in self.stores)
        return self.keys, self.values


class _BeamCache(EncoderDecoderCache):  # type: ignore[misc]
    def __init__(self, layers: int, capacity: int) -> None:
        super().__init__(Cache(layers=[_InPlaceLayer(capacity) for _ in range(layers)]), DynamicCache())
        self._capacity = capacity
        self._makers: torch.Tensor | None = None

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        """Beams share most of their past, so only positions where a beam differs from its parent are copied."""
        if self._makers is None:
            # Which beam computed the entry at each position.
            self._makers = torch.arange(len(beam_idx), device=beam_idx.device)[:, None].repeat(1, self._capacity)
        makers = self._makers[:, : self.get_seq_length()]
        inherited = makers[beam_idx]
        beams, positions = (inherited != makers).nonzero(as_tuple=True)
        makers.copy_(inherited)
        parents = beam_idx[beams]
        for layer in self.self_attention_cache.layers:
            for store in layer.stores:
                store[beams, :, positions] = store[parents, :, positions]


@contextmanager
def shared_across_beams(model: Any, beams: int, most_tokens: int) -> Iterator[dict[str, Any]]:
    """Further arguments for `generate`: none for a model that is not laid out like BART."""

    # Cross-attention treats each query alike, so a row's beams can pass as more positions of one sequence.
    def fold(_: Any, arguments: tuple[torch.Tensor], named: dict[str, Any]) -> Any:
        [queries], mask = arguments, named["attention_mask"]
        shared = {
            "key_value_states": named["key_value_states"][::beams],
            "attention_mask": None if mask is None else mask[::beams, :, :1],
        }
        return (queries.reshape(len(queries) // beams, -1, queries.shape[-1]),), named | shared

    def unfold(_: Any, arguments: Any, output: tuple[torch.Tensor, Any]) -> Any:
        return output[0].reshape(len(output[0]) * beams, -1, output[0].shape[-1]), None

    if beams == 1 or model.config.model_type != "bart":
        yield {}
        return
    with ExitStack() as hooks:
        for layer in model.get_decoder().layers:
            hooks.enter_context(layer.encoder_attn.register_forward_pre_hook(fold, with_kwargs=True))
            hooks.enter_context(layer.encoder_attn.register_forward_hook(unfold))
        yield {"cache": _BeamCache(len(model.get_decoder().layers), most_tokens)}
