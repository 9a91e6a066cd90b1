"""A batch in which each sequence has a row of the cache to itself. It suits any model."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import torch
from torch import Tensor

from trainers.decoding.scheduler import Continuation
from trainers.decoding.search import Decoder
from trainers.modeling.padding import on_device


class Rows(Decoder, Protocol):
    """A decoder with one sequence in each row."""

    @property
    def can_join(self) -> bool: ...

    def fork(self) -> Self: ...

    def keep(self, rows: Tensor) -> None:
        """A row may be named many times."""

    def join(self, other: Any) -> None:
        """Put another's rows after these."""


class PaddedBatch:
    """A prompt is read once, and its row is copied for each sample.

    Where rows cannot join others, the batch runs until it is empty, and a prompt is read once for each batch.
    """

    def __init__(self, read: Callable[[Sequence[Continuation]], Rows]) -> None:
        self._read = read
        self._rows: Rows | None = None
        self._places: dict[Continuation, int] = {}
        self._spare: dict[int, Rows] = {}
        """The row of the request, if there is one, that has samples still waiting."""

    @property
    def can_join(self) -> bool:
        return self._rows is None or self._rows.can_join

    def size(self, sequences: Sequence[Continuation], written: Callable[[Continuation], int]) -> int:
        """It counts each at its limit, so that none is ever taken out: not every model could read it anew."""
        prompts, limits = [len(one.request.prompt) for one in sequences], [one.limit for one in sequences]
        return len(sequences) * (max(prompts) + max(limits))

    def logits(self, sequences: Sequence[Continuation]) -> Tensor:
        staying = [sequence for sequence in sequences if sequence in self._places]
        if self._rows and staying:
            device = self._rows.logits.device
            if len(staying) < len(self._places):
                self._rows.keep(on_device([self._places[sequence] for sequence in staying], device))
            tokens = on_device([sequence.tokens[-1:] for sequence in staying], device)
            self._rows.advance(None, torch.zeros_like(tokens), tokens)
        else:
            self._rows = None
        joining = sequences[len(staying) :]
        if known := [one for one in joining if one.index in self._spare and not one.tokens]:
            self._add(self._spare[known[0].index].fork(), [0] * len(known))
        if new := joining[len(known) :]:
            self._start(new)
        self._places = {sequence: place for place, sequence in enumerate(sequences)}
        assert self._rows
        # A copy, as sampling overwrites it, and a spare row may have the same logits.
        return self._rows.logits[:, 0].to(torch.float32, copy=True)

    def _start(self, sequences: Sequence[Continuation]) -> None:
        keys = [(sequence.index, *sequence.tokens) for sequence in sequences]
        distinct = dict(zip(keys, sequences, strict=True))
        places = {key: place for place, key in enumerate(distinct)}
        rows, last, self._spare = self._read(list(distinct.values())), sequences[-1], {}
        if rows.can_join and not last.tokens and last.number + 1 < len(last.request.seeds):
            self._spare[last.index] = spare = rows.fork()
            spare.keep(on_device([places[keys[-1]]], rows.logits.device))
        self._add(rows, [places[key] for key in keys])

    def _add(self, rows: Rows, places: list[int]) -> None:
        if places != list(range(len(rows.logits))):
            rows.keep(on_device(places, rows.logits.device))
        if self._rows:
            self._rows.join(rows)
        else:
            self._rows = rows
