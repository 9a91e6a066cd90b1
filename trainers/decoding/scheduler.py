"""Continuous batching: which sequences are in the batch at each step."""

import bisect
import functools
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from torch import Tensor

from trainers.decoding.engine import Request, Sampling, Seed
from trainers.decoding.sampling import Ngrams, choose, forbid

# A sequence joins only if all in the batch could then write this many more tokens.
HEADROOM = 16


@dataclass(eq=False)
class Continuation:
    """One reply to a request, while it is written."""

    request: Request
    index: int
    """Of the request."""
    number: int
    """Among the request's replies."""
    limit: int
    seed: Seed | None = None
    tokens: list[int] = field(default_factory=list)
    seconds: float = 0.0
    """Its share of the steps that it took part in."""
    ngrams: Ngrams | None = None
    """Where none may be repeated."""

    @property
    def length(self) -> int:
        return len(self.request.prompt) + len(self.tokens)

    @functools.cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def draw(self) -> float | None:
        return None if self.seed is None else self._rng.random()


class Batch(Protocol):
    """A model, and what it remembers of the sequences of the last step."""

    @property
    def can_join(self) -> bool:
        """Whether sequences can join those that are under way."""

    def size(self, sequences: Sequence[Continuation], written: Callable[[Continuation], int]) -> int:
        """The tokens that the cache must have room for, when each sequence has `written` so many."""

    def logits(self, sequences: Sequence[Continuation]) -> Tensor:
        """For each one's next token, in fp32. Those of the last step come first, in order, with a token more."""


@dataclass
class Scheduler:
    """A sequence joins if the cache has room for a reply of the usual length, and not only for its limit.

    If the cache then fills up, the sequence that joined last waits again, and its tokens are later read anew.
    One sequence always runs, however long it is.
    """

    batch: Batch
    most_sequences: int
    most_tokens: int
    _finished: int = 0
    _written: int = 0

    def run(
        self, sequences: Iterable[Continuation], sampling: Sampling, leaves: Callable[[Continuation], bool]
    ) -> Iterator[Continuation]:
        """Each sequence, as soon as it `leaves`. They are taken from `sequences` only when they could join."""
        unseen, waiting, running = iter(sequences), deque[Continuation](), list[Continuation]()
        while True:
            began = time.perf_counter()
            while len(running) > 1 and self.batch.size(running, lambda one: len(one.tokens)) > self.most_tokens:
                waiting.appendleft(running.pop())
            if (free := self.most_sequences - len(running)) and (not running or self.batch.can_join):
                waiting.extend(itertools.islice(unseen, max(0, free - len(waiting))))
                joining = self._fitting(running, list(itertools.islice(waiting, free)))
                running += [waiting.popleft() for _ in range(joining)]
            if not running:
                return
            logits = self.batch.logits(running)
            forbid(logits, [sequence.ngrams.repeating() if sequence.ngrams else () for sequence in running])
            tokens = choose(logits, [sequence.draw() for sequence in running], sampling)
            share, stepped, running = (time.perf_counter() - began) / len(running), running, []
            for sequence, token in zip(stepped, tokens, strict=True):
                sequence.tokens.append(token)
                if sequence.ngrams:
                    sequence.ngrams.add(token)
                sequence.seconds += share
                if leaves(sequence):
                    self._finished, self._written = self._finished + 1, self._written + len(sequence.tokens)
                    yield sequence
                else:
                    running.append(sequence)

    def _fitting(self, running: list[Continuation], candidates: list[Continuation]) -> int:
        usual = self._written // max(self._finished, 1)

        def expected(sequence: Continuation) -> int:
            return min(sequence.limit, max(usual, len(sequence.tokens) + HEADROOM))

        def size(count: int) -> int:
            return self.batch.size(running + candidates[:count], expected)

        fitting = bisect.bisect_right(range(1, len(candidates) + 1), self.most_tokens, key=size)
        return max(fitting, int(bool(candidates) and not running))
