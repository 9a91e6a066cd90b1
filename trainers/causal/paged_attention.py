"""Attention for tokens that are laid end to end, over a cache in which any token can be in any slot."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

from data_pipeline.core.shards import Indices
from trainers.modeling.padding import alike, on_device

ATTENTION = "proofmill_paged"
"""The name under which transformers knows this attention. It takes a `Pass` as the option `paged`."""
# Rows attend in one call while the shortest is at least this share of the longest.
ALIKE = 0.6
# A call copies no more tokens than this out of one layer's cache, unless one row has more.
MOST_GATHERED = 65_536
# So many samples attend to their prompt together. Each also scores the others' tokens, in vain.
MOST_TOGETHER = 16
# Padded to multiples of these, a token's sums on a CPU are taken in one order, whatever else is in the batch.
# In a large vocabulary, the least rounding moves some draws to another token.
EVEN_QUERIES, EVEN_KEYS, EVEN_SCORES = 16, 128, 16


class Span(NamedTuple):
    """The last `new` tokens of `slots`, which attend to all before them."""

    slots: Indices
    new: int = 1
    shared: int = 0
    """So many of the slots are a prompt's, which other spans may begin with too."""


class Store:
    """Each layer's keys and values: slots × heads × head size."""

    def __init__(self) -> None:
        self.slots = 0
        self._layers: dict[tuple[int, str], Tensor] = {}

    def put(self, layer: int, side: str, slots: Tensor, new: Tensor) -> Tensor:
        held = self._layers.get((layer, side))
        if held is None or len(held) < self.slots:
            old, held = new[:0] if held is None else held, new.new_empty(self.slots, *new.shape[1:])
            held[: len(old)], self._layers[layer, side] = old, held
        return held.index_copy_(0, slots, new)


class Pass:
    """One forward pass. All its keys are stored before any token attends, so a span can build on another."""

    def __init__(
        self, store: Store, reading: Sequence[Span], writing: Sequence[Span], device: torch.device
    ) -> None:
        self._store, self._reading, self._writing = store, list(reading), list(writing)
        spans = [*reading, *writing]
        self._slots = on_device(np.concatenate([span.slots[-span.new :] for span in spans]), device)
        self.positions = on_device(np.concatenate([_positions(span) for span in spans]), device)
        self._plans: dict[int | None, list[tuple[slice, _Gathered | _Sparse]]] = {}

    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        window: int | None,
        cap: float | None = None,
    ) -> Tensor:
        """All are tokens × heads × head size."""
        keys = self._store.put(layer, "keys", self._slots, key)
        values = self._store.put(layer, "values", self._slots, value)
        if window not in self._plans:
            self._plans[window] = self._plan(window, query, keys)
        found = [plan.attend(query[part], keys, values, scale, cap) for part, plan in self._plans[window]]
        return torch.cat(found) if len(found) > 1 else found[0]

    def _plan(self, window: int | None, query: Tensor, keys: Tensor) -> "list[tuple[slice, _Gathered | _Sparse]]":
        if not (self._writing and _is_cpu_fp32(query)):
            return [(slice(None), _Gathered(self._reading + self._writing, window, query, keys))]
        read = len(query) - len(self._writing)
        first = [(slice(read), _Gathered(self._reading, window, query, keys))] if read else []
        return [*first, (slice(read, None), _Sparse(self._writing, window, query, keys))]


def _is_cpu_fp32(states: Tensor) -> bool:
    return states.is_cpu and states.dtype == torch.float32


def _positions(span: Span) -> Indices:
    return np.arange(len(span.slots) - span.new, len(span.slots))


class _Sparse:
    """For one new token in each sequence, on a CPU: sparse products, which copy no keys and read no padding."""

    def __init__(self, spans: Sequence[Span], window: int | None, query: Tensor, keys: Tensor) -> None:
        heads, key_heads = query.shape[1], keys.shape[1]
        own_heads = np.arange(heads)[:, None] // (heads // key_heads)
        heard = [span.slots[-window if window else 0 :] * key_heads + own_heads for span in spans]
        lengths = np.repeat([len(columns[0]) for columns in heard], heads)
        self._columns = torch.from_numpy(np.concatenate(heard, axis=None))
        self._starts = torch.from_numpy(np.concatenate([[0], lengths.cumsum()]))
        width = _rounded_up(int(lengths.max()), EVEN_SCORES)
        self._real = torch.from_numpy(np.flatnonzero(np.arange(width) < lengths[:, None]))
        self._scores = torch.full((len(lengths), width), -torch.inf)
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            shape, zeros = (len(lengths), len(keys) * key_heads), torch.zeros(len(self._columns))
            self._pattern = torch.sparse_csr_tensor(
                self._starts, self._columns, zeros, shape, check_invariants=False
            )

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float | None) -> Tensor:
        asking, heard = query.flatten(0, 1), keys.flatten(0, 1).T
        scores = torch.sparse.sampled_addmm(self._pattern, asking, heard, beta=0, alpha=scale).values()
        self._scores.put_(self._real, _capped(scores, cap))
        found = functional.embedding_bag(
            self._columns,
            values.flatten(0, 1),
            self._starts[:-1],
            mode="sum",
            per_sample_weights=self._scores.softmax(dim=1).take(self._real),
        )
        return torch.unflatten(found, 0, query.shape[:2])


def _rounded_up(count: int, unit: int) -> int:
    return count + -count % unit


def _capped(scores: Tensor, cap: float | None) -> Tensor:
    return (scores / cap).tanh() * cap if cap else scores


class _Row(NamedTuple):
    """Queries and the keys that they attend to. Each has a place, a position and an owner; -1 owns a prompt."""

    queries: Indices
    keys: Indices


def _rows(spans: Sequence[Span], window: int | None) -> list[_Row]:
    together: dict[int, list[tuple[int, Span]]] = {}
    for start, span in zip(itertools.accumulate((span.new for span in spans), initial=0), spans, strict=False):
        together.setdefault(int(span.slots[span.shared - 1]) if span.shared else -1 - start, []).append(
            (start, span)
        )
    rows = []
    for group in together.values():
        for first in range(0, len(group), MOST_TOGETHER):
            opening = group[0][1].slots[: group[0][1].shared]
            queries, keys = [], [_marked(opening, 0, -1)]
            for start, span in group[first : first + MOST_TOGETHER]:
                queries.append(_marked(np.arange(start, start + span.new), len(span.slots) - span.new, start))
                keys.append(_marked(span.slots[span.shared :], span.shared, start))
            asking, heard = np.concatenate(queries), np.concatenate(keys)
            rows.append(_Row(asking, heard[heard[:, 1] > asking[:, 1].min() - window] if window else heard))
    return rows


def _marked(places: Indices, position: int, owner: int) -> Indices:
    marked = np.empty((len(places), 3), np.int64)
    marked[:, 0], marked[:, 1], marked[:, 2] = places, np.arange(position, position + len(places)), owner
    return marked


def _calls(rows: list[_Row]) -> Iterator[list[_Row]]:
    rows = sorted(rows, key=lambda row: -len(row.queries))
    # A few queries cost no more than one: the keys' copy takes the time.
    for run in alike([max(len(row.queries), MOST_TOGETHER) for row in rows], ALIKE):
        similar = sorted(rows[run], key=lambda row: -len(row.keys))
        for part in alike([len(row.keys) for row in similar], ALIKE):
            size = max(1, MOST_GATHERED // len(similar[part.start].keys))
            yield from (similar[part][start : start + size] for start in range(0, len(similar[part]), size))


def _padded(rows: Sequence[Indices], unit: int, device: torch.device) -> Tensor:
    """Each row's last entry is repeated: an unwritten slot could hold a NaN, which no mask hides."""
    columns = np.arange(_rounded_up(max(map(len, rows)), unit))
    return on_device(np.stack([row[columns.clip(max=len(row) - 1)] for row in rows]), device)


class _Gathered:
    """Fused attention on a copy of each row's keys. A prompt's are copied once for its samples."""

    def __init__(self, spans: Sequence[Span], window: int | None, query: Tensor, keys: Tensor) -> None:
        self._calls: list[tuple[Tensor, Tensor, Tensor]] = []
        back, size, device = np.empty(sum(span.new for span in spans), np.int64), 0, query.device
        # A GPU's kernels copy a mask whose rows are not aligned.
        query_unit, key_unit = (EVEN_QUERIES, EVEN_KEYS) if _is_cpu_fp32(query) else (1, 16)
        for rows in _calls(_rows(spans, window)):
            places, asking_at, asker = _padded([row.queries for row in rows], query_unit, device)[
                :, :, None
            ].unbind(3)
            slots, heard_at, owner = _padded([row.keys for row in rows], key_unit, device)[:, None].unbind(3)
            lengths = on_device([len(row.keys) for row in rows], device)[:, None, None]
            visible = (heard_at <= asking_at) & ((owner == asker) | (owner == -1))
            visible &= torch.arange(slots.shape[2], device=device) < lengths
            if window:
                visible &= heard_at > asking_at - window
            # The heads that share keys ask as more tokens of one head would, or the keys would be copied for each.
            mask = torch.where(visible, 0.0, -torch.inf).to(query.dtype)
            self._calls.append(
                (places[..., 0], slots[:, 0], mask.repeat(1, query.shape[1] // keys.shape[1], 1)[:, None])
            )
            for row in rows:
                back[row.queries[:, 0]], size = size + np.arange(len(row.queries)), size + places.shape[1]
        self._back = on_device(back, device)

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float | None) -> Tensor:
        results = []
        for places, slots, mask in self._calls:
            asking = query[places].transpose(1, 2)
            folded = asking.reshape(len(asking), keys.shape[1], -1, asking.shape[3])
            heard, meant = (
                held.index_select(0, slots.flatten()).unflatten(0, slots.shape).transpose(1, 2)
                for held in (keys, values)
            )
            if cap:
                scores = _capped(folded @ heard.mT * scale, cap) + mask
                found = scores.softmax(dim=3, dtype=torch.float32).to(meant.dtype) @ meant
            else:
                found = functional.scaled_dot_product_attention(folded, heard, meant, mask, scale=scale)
            results.append(found.reshape(asking.shape).transpose(1, 2).flatten(0, 1))
        return torch.cat(results).index_select(0, self._back)


def _attention(module: Any, query: Tensor, key: Tensor, value: Tensor, _: Any, paged: Pass, **options: Any) -> Any:
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    window, cap = options.get("sliding_window"), options.get("softcap")
    return paged.attend(module.layer_idx, query, key, value, options["scaling"], window, cap)[None], None


AttentionInterface.register(ATTENTION, _attention)
