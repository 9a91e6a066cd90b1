"""The rows that a phase trains on, and the order of its batches."""

import numpy as np
import pyarrow as pa
import torch

from data_pipeline.core.shards import Shards, shard_name, write_shard
from data_pipeline.core.storage import Location
from trainers.contract.phase import PhaseData, Selection, Step, TrainingState
from trainers.training.batches import BatchOrder, TurnOrder, chunks

DERIVED_SHARD_ROWS = 256


def selection(phase: PhaseData, state: TrainingState) -> Selection | None:
    """None if the phase is skipped."""
    if phase.select:
        return phase.select(state)
    return Selection(np.arange(len(state.train)), state.valid_positions, state.settings.max_steps)


def own_files(phase: PhaseData, prepared: list[Location], folder: Location, step: Step | None) -> list[Location]:
    """They are made if a `step` is given, and stored, because the model that made them will have moved on."""
    examples = Shards(prepared)
    parts = chunks(np.arange(len(examples)), DERIVED_SHARD_ROWS)
    *derived, extra = (folder / shard_name(number) for number in range(len(parts) + 1))
    if step and (phase.derive or phase.extra):
        for number in range(step.group.rank, len(parts), step.group.size):
            if phase.derive and not derived[number].exists():
                torch.manual_seed(step.seed[0] + number)
                with torch.no_grad():
                    rows = phase.derive(examples.rows(parts[number]), step)
                write_shard(derived[number], pa.RecordBatch.from_pylist(rows, examples.schema))
        if phase.extra and step.group.leads:
            write_shard(extra, pa.RecordBatch.from_pylist(list(phase.extra(step)), examples.schema))
        step.group.barrier()
    return [*(derived if phase.derive else prepared), *[extra] * bool(phase.extra)]


def batch_order(
    phase: PhaseData, data: Shards, chosen: Selection, batch_size: int, seed: tuple[int, int]
) -> BatchOrder | TurnOrder:
    batching = data.lengths()[chosen.train], batch_size, seed
    return TurnOrder(phase.turns(data)[chosen.train], *batching) if phase.turns else BatchOrder(*batching)
