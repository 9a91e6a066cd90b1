"""Rows laid end to end, so that no layer works on padding. Only attention takes them apart again."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from data_pipeline.core.shards import Indices
from trainers.modeling.padding import alike, on_device, pad

# Rows attend in one call while the shortest is at least this share of the longest.
ALIKE = 0.7
PACKED_KINDS = (
    *("gemma", "gemma3", "gemma3_text", "gpt2", "gpt_neox", "granite", "llama", "mistral", "mixtral", "olmo2"),
    *("phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"),
)
"""In these, tokens meet in attention alone. Gemma 2 caps its attention's scores, which SDPA cannot."""
ATTENTION = "proofmill_sdpa"
"""The name under which transformers knows the attention that takes a `PackedMask`. It is not saved."""


def end_to_end(lengths: Sequence[int], openings: Sequence[Sequence[int]] = ()) -> list[Indices]:
    """Each row's places in the packed sequence. In a causal model, rows can share the tokens that open them."""
    places, size = [], 0
    known: dict[tuple[int, int], int] = {}
    for length, opening in zip(lengths, openings or [()] * len(lengths), strict=True):
        shared = [-1]
        for token in opening:
            shared.append(known.setdefault((shared[-1], token), size))
            size += shared[-1] == size
        places.append(np.concatenate([shared, np.arange(size, size := size + length - len(opening))])[1:])
    return places


def one_of_each(places: Sequence[Indices], values: Sequence[Indices], device: torch.device) -> Tensor:
    """For each place, what the rows have there."""
    _, firsts = np.unique(np.concatenate(places), return_index=True)
    return on_device(np.concatenate(values)[firsts], device)


def positions(places: Sequence[Indices], device: torch.device) -> Tensor:
    return one_of_each(places, [np.arange(len(row)) for row in places], device)


class _Call(NamedTuple):
    queries: Tensor
    keys: Tensor
    mask: Tensor | None

    def within(self, window: int | None) -> Tensor | None:
        """The mask, where a token sees only the last `window` tokens, itself included."""
        if window is None or (length := self.keys.shape[1]) <= window:
            return self.mask
        return self.keys.new_ones((1, 1, length, length), dtype=torch.bool).tril().triu(1 - window)


class _Padded:
    """The plain path: SDPA on groups of rows of like lengths, each padded to its longest."""

    def __init__(
        self, queries: Sequence[Indices], keys: Sequence[Indices], causal: bool, device: torch.device
    ) -> None:
        order = sorted(range(len(queries)), key=lambda row: -len(queries[row]))
        self._calls, self._causal = [], causal
        results, size = list(queries), 0
        for run in alike([len(queries[row]) for row in order], ALIKE):
            rows = order[run]
            asking, _ = pad([queries[row] for row in rows], 0, device)
            heard, real = pad([keys[row] for row in rows], 0, device)
            # Padding is on the right, where no real token can see it in causal attention.
            self._calls.append(_Call(asking, heard, None if causal else real[:, None, None]))
            for row in rows:
                results[row], size = size + np.arange(len(queries[row])), size + asking.shape[1]
        self._back = one_of_each(queries, results, device)

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        if not query.is_cpu and (group := query.shape[1] // key.shape[1]) > 1:
            # Without flash attention, a GPU would answer grouped heads with a whole square of scores.
            module, key, value = None, key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        queries, keys = ([getattr(call, side) for call in self._calls] for side in ("queries", "keys"))
        parts = zip(_rows(query, queries), _rows(key, keys), _rows(value, keys), self._calls, strict=True)
        options |= {"is_causal": self._causal}
        window = options.get("sliding_window") if self._causal else None
        results = [
            sdpa_attention_forward(module, *inputs, call.within(window), **options)[0] for *inputs, call in parts
        ]
        return torch.cat([result.flatten(0, 1) for result in results]).index_select(0, self._back)[None]


class _Unpadded:
    """Flash attention on all rows in one call, each at its own length.

    A place that rows share asks once, in the first of them. The kernel aligns a row's last query with its last
    key, so a later row asks from its own places alone, and has a copy of the shared keys before them.
    """

    def __init__(
        self, queries: Sequence[Indices], keys: Sequence[Indices], causal: bool, device: torch.device
    ) -> None:
        ends = np.maximum.accumulate([0, *(row[-1] + 1 for row in queries)])
        heard = [keys[row] for row in np.flatnonzero(np.diff(ends)).tolist()]
        bounds, places = [np.unique(ends), np.cumsum([0, *map(len, heard)])], np.concatenate(heard)
        self._bounds = [on_device(side, device, torch.int32) for side in bounds]
        # If the longest row has one token, the kernel takes its path for decoding.
        self._longest = [max(int(np.diff(side).max()), 2) for side in bounds]
        self._copies = None if np.array_equal(places, np.arange(len(places))) else on_device(places, device)
        self._causal = causal

    def attend(self, _: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        query, key, value = (part.squeeze(0).transpose(0, 1).contiguous() for part in (query, key, value))
        if self._copies is not None:
            key, value = key.index_select(0, self._copies), value.index_select(0, self._copies)
        window = options.get("sliding_window") if self._causal else None
        # The operator behind torch's `varlen_attn`, which has no dropout.
        results: list[Tensor] = torch.ops.aten._flash_attention_forward(
            *(query, key, value, *self._bounds, *self._longest, options.get("dropout", 0.0), self._causal, False),
            scale=options.get("scaling"),
            window_size_left=window - 1 if window else -1,
            window_size_right=0 if self._causal else -1,
        )
        return results[0][None]


def has_flash_attention(query: Tensor, key: Tensor, value: Tensor, dropout: float = 0.0) -> bool:
    """Torch knows the cards, formats and sizes. It counts on padding a head to a multiple of 8."""
    cuda = torch.backends.cuda
    call = cuda.SDPAParams(query, key, value, None, dropout, False, True)
    return not query.is_cpu and query.shape[-1] % 8 == 0 and cuda.can_use_flash_attention(call)


class PackedMask:
    """Which places attend to which, row by row. A transformers layer takes it as its attention mask."""

    def __init__(self, queries: Sequence[Indices], keys: Sequence[Indices], causal: bool) -> None:
        # Once for all layers, when the first has shown its format and device.
        self._laid_out = functools.cache(lambda kind, device: kind(queries, keys, causal, device))

    def as_arguments(self, device: torch.device) -> dict[str, Any]:
        """For a whole model, which hands them to attention. It makes no mask of its own if it has one of 4 axes.

        That one is empty, so a layer that did not get the packed mask would fail, and not mix the rows.
        """
        return {"attention_mask": torch.empty(1, 1, 0, 0, dtype=torch.bool, device=device), "packed_mask": self}

    @torch.compiler.disable  # type: ignore[untyped-decorator]  # its calls differ from batch to batch
    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        kind = _Unpadded if has_flash_attention(query, key, value, options.get("dropout", 0.0)) else _Padded
        result: Tensor = self._laid_out(kind, query.device).attend(module, query, key, value, **options)
        return result


def _rows(packed: Tensor, calls: Sequence[Tensor]) -> list[Tensor]:
    """From 1 × heads × places × width to rows × heads × length × width, for each call."""
    chosen = packed[0].transpose(0, 1).index_select(0, torch.cat([call.flatten() for call in calls]))
    parts = chosen.split([call.numel() for call in calls])
    return [part.unflatten(0, call.shape).transpose(1, 2) for part, call in zip(parts, calls, strict=True)]


def _attention(module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any) -> Any:
    if isinstance(packed := options.pop("packed_mask", attention_mask), PackedMask):
        return packed.attend(module, query, key, value, **options), None
    return sdpa_attention_forward(module, query, key, value, attention_mask, **options)


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


def allow_packing(model: Any, kinds: Sequence[str]) -> Any:
    """Give a model that attention, if it is of the `kinds` that the caller knows how to run."""
    config, text = model.config, model.config.get_text_config()
    is_plain = not any(
        getattr(text, key, None)
        for key in ("use_bidirectional_attention", "encoder_layerdrop", "decoder_layerdrop")
    )
    if config.model_type in kinds and config._attn_implementation == "sdpa" and is_plain:
        model.set_attn_implementation(ATTENTION)
    return model


def takes_packed_rows(config: Any) -> bool:
    return bool(config._attn_implementation == ATTENTION)


def packs_causal_rows(config: Any) -> bool:
    """Not where rotary frequencies follow the length. A model may have them for each type of layer."""
    rotation = getattr(config.get_text_config(), "rope_parameters", None) or {}
    kinds = {part.get("rope_type") for part in (rotation, *rotation.values()) if isinstance(part, dict)}
    return takes_packed_rows(config) and not kinds & {"dynamic", "longrope"}
