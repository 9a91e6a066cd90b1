"""Steps that change nothing, before a phase's first. They size the micro-batch, and test that it fits."""

import dataclasses
import math
from contextlib import nullcontext
from typing import Any

from data_pipeline.core.errors import RunError
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices, Shards
from trainers.training.batches import fullest_pass, load_of, longest_first, micro_batches, tokens_of
from trainers.training.resources.usage import PassMemory, measuring_a_pass, room_for_a_pass
from trainers.training.stepping.stepper import Batch, Stepper

MOST_ROUNDS, WORTHWHILE_GROWTH = 8, 1.1


def try_largest_batch(stepper: Stepper, data: Shards, positions: Indices) -> None:
    engine, limits, workers = stepper.engine, stepper.micro_batch, stepper.group.size
    buffers, loss_scale = [buffer.clone() for buffer in engine.model.buffers()], engine.loss_scale()
    positions, step = longest_first(positions, lengths := data.lengths()), stepper.context(0)
    size = min(limits.rows or engine.settings.batch_size, engine.settings.batch_size // workers)

    # The optimizer allocates its state in its first update, so larger passes come after that.
    smallest = stepper.prepare(data, positions[:workers], step)
    longest = [max(smallest.rows, key=tokens_of)]
    with measuring_a_pass(stepper.group.device) if limits.is_unlimited else nullcontext(PassMemory()) as used:
        _run(stepper, smallest, [longest])
    _update(stepper, smallest)

    largest = stepper.prepare(data, positions[: size * workers], step)
    if limits.is_unlimited and not _reach(stepper, largest, longest, used, _reads_all_rows(smallest))[1]:
        _grow(stepper, largest)
    # The second pass has the first one's gradients beside it.
    _run(stepper, largest, limits.split(largest.rows)[:2])
    # The longest rows may leave half of a limit of tokens unused.
    if limits.tokens and len(fullest := fullest_pass(positions, lengths, size, limits.tokens)):
        batch = stepper.prepare(data, fullest.repeat(workers), step)
        _run(stepper, batch, limits.split(batch.rows)[:1])
    _update(stepper, largest)

    engine.set_loss_scale(loss_scale)
    for buffer, before in zip(engine.model.buffers(), buffers, strict=True):
        buffer.copy_(before)


def _run(stepper: Stepper, batch: Batch, parts: list[list[Row]]) -> None:
    stepper.accumulate(dataclasses.replace(batch, passes=1), parts, scale=0.0)


def _update(stepper: Stepper, batch: Batch) -> None:
    if not math.isfinite(stepper.update(batch, rate=0.0)):
        raise RunError(f"The longest batch of the phase {stepper.phase.name} gives a loss that is not finite.")


def _reads_all_rows(batch: Batch) -> bool:
    """As a retriever does for its negatives. Each further pass would do that work again, and save little."""
    cached: Any = batch.step.whole_batch
    return bool(cached.cache_info().currsize)


def _reach(stepper: Stepper, batch: Batch, rows: list[Row], used: PassMemory, anyway: bool) -> tuple[int, bool]:
    """How many tokens every worker has room for, to judge by a pass of `rows`, and whether that is the batch.

    It errs low, since a part of what the pass used does not grow with the tokens.
    """
    tokens = max(load_of(rows) * room_for_a_pass(stepper.group.device) / max(used.bytes, 1), 1)
    least, enough = stepper.group.gather([tokens, anyway or tokens >= load_of(batch.rows)]).amin(dim=0).tolist()
    return int(least), bool(enough)


def _grow(stepper: Stepper, batch: Batch) -> None:
    """From one row upwards, so that it seldom runs out. To start again would mean to load the model again."""
    tokens = 1
    _run(stepper, batch, [batch.rows[:1]])  # the sums of gradients are now in place
    for _ in range(MOST_ROUNDS):
        rows, before = micro_batches(batch.rows, None, tokens)[0], tokens
        with measuring_a_pass(stepper.group.device) as used:
            _run(stepper, batch, [rows])
        tokens, is_enough = _reach(stepper, batch, rows, used, False)
        if is_enough or not stepper.micro_batch.is_unlimited:
            return
        if tokens < WORTHWHILE_GROWTH * before:
            break
    stepper.micro_batch.agree(tokens, ran_out=False)
