"""Lets the beams of a row share one copy of the encoder's keys and values, inside transformers' own beam search.

Left alone it keeps a copy for each beam and permutes them all at every token, which is most of the time of a wide
search over many passages.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from transformers import DynamicCache, EncoderDecoderCache


class _SharedCache(EncoderDecoderCache):  # type: ignore[misc]
    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        self.self_attention_cache.reorder_cache(beam_idx)


@contextmanager
def shared_across_beams(model: Any, beams: int) -> Iterator[dict[str, Any]]:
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
        yield {"cache": _SharedCache(DynamicCache(), DynamicCache())}
