"""One global batch: rewritten, counted over all workers, then run in micro-batches."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from data_pipeline.core.errors import RunError
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices, Shards
from trainers.contract.family import Family
from trainers.contract.phase import Phase, Step
from trainers.training.batches import chunks, fullest_pass, longest_first, micro_batches, share_of, tokens_of
from trainers.training.engine import Engine
from trainers.training.group import Group


@dataclass
class Totals:
    """Sums over all workers."""

    sums: dict[str, float]
    counts: dict[str, float]
    examples: int = 0
    tokens: int = 0

    def means(self) -> dict[str, float]:
        return {name: total / self.counts[name] for name, total in self.sums.items() if self.counts[name]}


class Stepper:
    def __init__(
        self,
        engine: Engine,
        family: Family,
        phase: Phase,
        step: Step,
        group: Group,
        whole_model: Callable[[], torch.nn.Module],
    ) -> None:
        self.engine, self.family, self.phase, self.group = engine, family, phase, group
        self._step, self._whole_model = step, whole_model

    def context(self, number: int) -> Step:
        model = self._whole_model().eval() if self.phase.decodes else None
        return dataclasses.replace(self._step, number=number, model=model)

    def run(self, data: Shards, batch: Indices, step: Step, training: bool, scale: float = 1.0) -> Totals:
        """Forward, and backward if `training`, for the weighted means over the global batch."""
        names = list(step.weights)
        step = dataclasses.replace(step, whole_batch=functools.cache(lambda: data.rows(batch)))
        # A stream of its own for each step and worker, so dropout needs no saved state.
        torch.manual_seed(
            int(np.random.SeedSequence([*step.seed, step.number, self.group.rank]).generate_state(1)[0])
        )
        mine, settings = share_of(batch, self.group.rank, self.group.size), self.engine.settings
        # A worker with no share still runs the same modules, on a row of zero weight, or ZeRO hangs.
        rows = self._rewrite(data.rows(mine if len(mine) else batch[-1:]), step)
        parts = micro_batches(rows, settings.micro_batch_size, settings.micro_batch_tokens) if len(mine) else []
        counted = self.family.counts(rows, step) if parts else dict.fromkeys(names, 0)
        tokens = sum(tokens_of(row) for part in parts for row in part)
        everyones = self.group.gather([len(parts), tokens, *(counted[name] for name in names)])
        _, tokens, *counts = everyones.sum(dim=0).tolist()
        # DeepSpeed averages gradients over workers, so each worker's share is multiplied back.
        factors = [step.weights[name] * self.group.size / max(n, 1) for name, n in zip(names, counts, strict=True)]
        sums = torch.zeros(len(names), device=self.group.device, dtype=torch.float64)
        for index in range(int(everyones[:, 0].max())):
            real = index < len(parts)
            named = self.engine.losses(parts[index] if real else rows[-1:], step, training)
            losses = torch.stack([named[name].float() for name in names])
            if training:
                self.engine.backward(losses @ losses.new_tensor(factors) * (scale if real else 0.0))
            if real:
                sums += losses.detach()
        totals = self.group.gather(sums.tolist()).sum(dim=0).tolist()
        return Totals(
            dict(zip(names, totals, strict=True)),
            dict(zip(names, counts, strict=True)),
            len(batch),
            int(tokens),
        )

    def _rewrite(self, rows: list[Row], step: Step) -> list[Row]:
        if self.phase.rewrite is None:
            return rows
        if step.model is not None:
            step.model.eval()
        with torch.no_grad():
            rewritten = self.phase.rewrite(rows, step)
        if not rewritten:
            raise ValueError(f"The rewrite of phase {self.phase.name} must return at least one row.")
        return rewritten

    def try_largest_batch(self, data: Shards, positions: Indices) -> None:
        """A step that changes nothing. Lack of memory shows now, and the optimizer allocates its state."""
        settings, workers = self.engine.settings, self.group.size
        size = min(settings.micro_batch_size or settings.batch_size, math.ceil(settings.batch_size / workers))
        positions = longest_first(positions, lengths := data.lengths())
        batches = [positions[: size * workers]]
        if settings.micro_batch_tokens:  # the longest rows may leave half of that unused
            batches.append(fullest_pass(positions, lengths, size, settings.micro_batch_tokens).repeat(workers))
        buffers = [buffer.clone() for buffer in self.engine.model.buffers()]
        loss_scale = self.engine.loss_scale()
        for batch in filter(len, batches):
            self.run(data, batch, self.context(0), training=True, scale=0.0)
        if not math.isfinite(self.engine.step(learning_rate=0.0)):
            raise RunError(f"The longest batch of the phase {self.phase.name} gives a loss that is not finite.")
        self.engine.set_loss_scale(loss_scale)
        for buffer, before in zip(self.engine.model.buffers(), buffers, strict=True):
            buffer.copy_(before)

    def validate(self, data: Shards, positions: Indices, on_progress: Callable[[int], None]) -> dict[str, float]:
        step, done = self.context(0), 0
        watched = dict.fromkeys(filter(None, [*self.phase.watched, self.phase.judge]), 0.0)
        step = dataclasses.replace(step, weights={**step.weights, **watched})
        sums: Counter[str] = Counter()
        counts: Counter[str] = Counter()
        for batch in chunks(longest_first(positions, data.lengths()), self.engine.settings.batch_size):
            totals = self.run(data, batch, step, training=False)
            sums.update(totals.sums)
            counts.update(totals.counts)
            on_progress(done := done + len(batch))
        return Totals(dict(sums), dict(counts)).means()
