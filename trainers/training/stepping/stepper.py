"""One global batch: rewritten, counted over all workers, then run in micro-batches that fit."""

import dataclasses
import functools
import gc
import itertools
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import torch
from torch.profiler import record_function

from data_pipeline.core.errors import MicroBatchError, RunError, lack_of_memory
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices, Shards
from trainers.contract.family import Family
from trainers.contract.phase import Phase, Step
from trainers.contract.protocols import OwnData, optional
from trainers.training.batches import chunks, load_of, longest_first, share_of
from trainers.training.engine import Engine
from trainers.training.group import Group
from trainers.training.resources import usage
from trainers.training.resources.flops import ModelFlops
from trainers.training.stepping.micro_batch import MicroBatch, halved, ways_to_fit


@dataclass
class Totals:
    """Sums over all workers."""

    sums: dict[str, float]
    counts: dict[str, float]

    def means(self) -> dict[str, float]:
        return {name: total / self.counts[name] for name, total in self.sums.items() if self.counts[name]}


@dataclass(frozen=True)
class Batch:
    """A worker's share of a global batch, ready to run."""

    step: Step
    rows: list[Row]
    is_idle: bool
    """A worker with no share still runs the same modules, on a row of zero weight, or ZeRO hangs."""
    seed: int
    random_state: torch.Tensor
    passes: int
    """The most that any worker has. The rest are sums over all workers."""
    counts: dict[str, float]
    examples: int
    tokens: int
    flops: int


@dataclass(frozen=True)
class Outcome:
    """Of a step, over all workers."""

    batch: Batch
    totals: Totals
    gradient_norm: float
    waited: float
    """The longest that a device had nothing to do while rows were made, in seconds."""
    peak_bytes: int


class Stepper:
    """If memory runs out it halves the micro-batch. It goes on in place only where nothing is left half-done."""

    def __init__(
        self,
        engine: Engine,
        family: Family,
        phase: Phase,
        step: Step,
        micro_batch: MicroBatch,
        whole_model: Callable[[], torch.nn.Module],
    ) -> None:
        self.engine, self.family, self.phase, self.micro_batch = engine, family, phase, micro_batch
        self.group: Group = step.group
        self._step, self._whole_model = step, whole_model
        self._flops, self._lengths = ModelFlops.within(engine.model), optional(family, OwnData).row_lengths
        self._upcoming: Batch | None = None
        self._waited = 0.0
        self._rewritten_at_once = engine.settings.batch_size
        self._rewrite_exchanges = 0

    def context(self, number: int) -> Step:
        model = self._whole_model().eval() if self.phase.decodes else None
        return dataclasses.replace(self._step, number=number, model=model)

    def train(self, data: Shards, positions: Indices, number: int, rate: float, after: Indices | None) -> Outcome:
        """An optimizer step. The batch `after` is made while the device works, unless it needs the new weights."""
        self._waited, device = 0.0, self.group.device
        batch, self._upcoming = self._upcoming or self.prepare(data, positions, self.context(number)), None

        def prepare_next() -> None:
            if after is not None and not self.phase.decodes:
                with torch.random.fork_rng([device] if device.type == "cuda" else []):
                    self._upcoming = self.prepare(data, after, self.context(number + 1))

        sums = self.accumulate(batch, self._parts(batch), 1.0, prepare_next)
        # The step's one wait for the device.
        *sums_here, norm = torch.cat([sums, self.update(batch, rate).double()[None]]).tolist()
        everyones = self.group.gather([self._waited, usage.peak_bytes(device), *sums_here]).numpy()
        waited, peak = everyones[:, :2].max(axis=0).tolist()
        totals = Totals(dict(zip(batch.counts, everyones[:, 2:].sum(axis=0).tolist(), strict=True)), batch.counts)
        return Outcome(batch, totals, norm, waited, int(peak))

    def validate(self, data: Shards, positions: Indices, on_progress: Callable[[int], None]) -> dict[str, float]:
        step, done = self.context(0), 0
        watched = dict.fromkeys(filter(None, [*self.phase.watched, self.phase.judge]), 0.0)
        step = dataclasses.replace(step, weights={**step.weights, **watched})
        sums = torch.zeros(len(step.weights), device=self.group.device, dtype=torch.float64)
        counts: Counter[str] = Counter()
        for part in chunks(longest_first(positions, data.lengths()), self.engine.settings.batch_size):
            batch = self.prepare(data, part, step)
            sums += self.accumulate(batch, self._parts(batch), None)
            counts.update(batch.counts)
            on_progress(done := done + len(part))
        totals = self.group.gather(sums.tolist()).sum(dim=0).tolist()
        return Totals(dict(zip(step.weights, totals, strict=True)), {n: counts[n] for n in step.weights}).means()

    def prepare(self, data: Shards, positions: Indices, step: Step) -> Batch:
        started, names, group = time.perf_counter(), list(step.weights), self.group
        with record_function("prepare batch"):
            step = dataclasses.replace(step, whole_batch=functools.cache(lambda: data.rows(positions)))
            # A stream of its own for each step and worker, so dropout needs no saved state.
            seed = int(np.random.SeedSequence([*step.seed, step.number, group.rank]).generate_state(1)[0])
            torch.manual_seed(seed)
            mine = share_of(positions, group.rank, group.size)
            rows = self._rewrite(data.rows(mine if len(mine) else positions[-1:]), step)
            parts = self.micro_batch.split(rows) if len(mine) else []
            counted = self.family.counts(rows, step) if parts else dict.fromkeys(names, 0)
            lengths = (row for part in parts for row in self._lengths(self.engine.model, part))
            flops = self._flops(lengths) if self._flops and step.number else 0
            numbers = [len(parts), sum(map(load_of, parts)), flops, *(counted[name] for name in names)]
            everyones = group.gather(numbers).numpy()
        _, tokens, flops, *counts = everyones.sum(axis=0).tolist()
        self._waited += 0.0 if usage.is_busy(group.device) else time.perf_counter() - started
        return Batch(
            step,
            rows,
            is_idle=not parts,
            seed=seed,
            random_state=torch.get_rng_state(),
            passes=int(everyones[:, 0].max()),
            counts=dict(zip(names, counts, strict=True)),
            examples=len(positions),
            tokens=int(tokens),
            flops=int(flops),
        )

    def _parts(self, batch: Batch) -> list[list[Row]]:
        return [] if batch.is_idle else self.micro_batch.split(batch.rows)

    def accumulate(
        self,
        batch: Batch,
        parts: list[list[Row]],
        scale: float | None,
        meanwhile: Callable[[], None] | None = None,
    ) -> torch.Tensor:
        """This worker's sum of each loss. With a `scale`, also the gradient of their weighted global means."""
        torch.set_rng_state(batch.random_state)
        if self.group.device.type == "cuda":
            torch.cuda.manual_seed(batch.seed)
        # DeepSpeed averages gradients over workers, so each worker's share is multiplied back.
        factors = [batch.step.weights[name] * self.group.size / max(n, 1) for name, n in batch.counts.items()]
        sums = torch.zeros(len(factors), device=self.group.device, dtype=torch.float64)
        pending, passes = deque(parts), batch.passes
        while passes:
            for left in reversed(range(passes)):
                real = bool(pending)
                rows, losses = self._forward(pending or deque([batch.rows[-1:]]), batch.step, scale is not None)
                # Not after the backward pass, at whose end DeepSpeed may wait for the device.
                if meanwhile and not left:
                    meanwhile()
                    meanwhile = None
                if scale is not None:
                    weighted = [loss * (n * scale * real) for loss, n in zip(losses, factors, strict=True)]
                    with record_function("backward"), self._starting_again(rows, in_a_pass=True):
                        self.engine.backward(torch.stack(weighted).sum())
                if real:
                    sums += torch.stack([loss.detach() for loss in losses])
            # A worker that ran out of memory has rows left, and the others must keep it company.
            everyones = self.group.gather([len(pending), self.micro_batch.tokens or math.inf]).numpy()
            self.micro_batch.agree(everyones[:, 1].min(), ran_out=True)
            passes = int(everyones[:, 0].max())
        return sums

    def update(self, batch: Batch, rate: float) -> torch.Tensor:
        """Returns the gradient's norm."""
        heaviest = max(self.micro_batch.split(batch.rows), key=lambda rows: halved(rows) or 0)
        with record_function("update"), self._starting_again(heaviest, in_a_pass=False):
            return self.engine.step(rate)

    def _forward(
        self, pending: deque[list[Row]], step: Step, training: bool
    ) -> tuple[list[Row], list[torch.Tensor]]:
        """The next micro-batch and its losses. If memory runs out, all that is pending is cut smaller."""
        while True:
            rows, exchanges = pending.popleft(), self.group.exchanges
            try:
                with record_function("forward"):
                    named = self.engine.losses(rows, step, training)
                    return rows, [named[name].float() for name in step.weights]
            except Exception as error:
                if not lack_of_memory(error):
                    raise
                # Below ZeRO 3 only the family has collectives in a forward pass. If it has reached none, the
                # other workers cannot tell a second try from a slow first one.
                is_unnoticed = self.engine.settings.zero_stage < 3 and self.group.exchanges == exchanges
                if not (is_unnoticed and halved(rows)):
                    self._start_again(error, rows, in_a_pass=True)
            gc.collect()  # only here, since the error's traceback holds the activations
            self.micro_batch.tokens = halved(rows)
            rest = [*rows, *itertools.chain(*pending)]
            pending.clear()
            pending.extend(self.micro_batch.split(rest))

    def _rewrite(self, rows: list[Row], step: Step) -> list[Row]:
        """If memory runs out it takes fewer rows at a time, as it would on more workers."""
        if self.phase.rewrite is None:
            return rows
        if step.model is not None:
            step.model.eval()
        rewritten: list[Row] = []
        while some := rows[: self._rewritten_at_once]:
            exchanges = self.group.exchanges
            try:
                with torch.no_grad():
                    made = self.phase.rewrite(some, step)
            except Exception as error:
                # A rewrite that has collectives must be called equally often on all workers.
                is_alone = not self._rewrite_exchanges and self.group.exchanges == exchanges
                if not (lack_of_memory(error) and len(some) > 1 and is_alone):
                    raise
                self._rewritten_at_once = math.ceil(len(some) / 2)
                continue
            self._rewrite_exchanges += self.group.exchanges - exchanges
            if not made:
                raise ValueError(f"The rewrite of phase {self.phase.name} must return at least one row.")
            rewritten, rows = rewritten + made, rows[len(some) :]
        return rewritten

    @contextmanager
    def _starting_again(self, rows: list[Row], in_a_pass: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if lack_of_memory(error):
                self._start_again(error, rows, in_a_pass)
            raise

    def _start_again(self, error: Exception, rows: list[Row], in_a_pass: bool) -> NoReturn:
        """Gradients may be half summed, and collectives under way. Only new engines are safe."""
        if tokens := halved(rows):
            self.micro_batch.keep(tokens)
            raise MicroBatchError(tokens) from error
        what = f"One example of {load_of(rows):,} tokens alone" if in_a_pass else "The optimizer's update"
        told = lack_of_memory(error, f"{what} does not fit. {ways_to_fit(self.engine.settings, in_a_pass)}")
        raise RunError(str(told)) from error
