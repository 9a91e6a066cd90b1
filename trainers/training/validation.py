"""An exported model's main loss, on rows that no phase has chosen."""

from dataclasses import dataclass

import torch

from data_pipeline.core.shards import Indices, Shards
from data_pipeline.core.storage import Location
from trainers.contract.family import Family
from trainers.contract.phase import Step
from trainers.contract.settings import TrainSettings
from trainers.modeling.hardware import tf32
from trainers.modeling.process_state import no_hub_kernels
from trainers.training.batches import chunks, longest_first, micro_batches
from trainers.training.group import Group
from trainers.training.predictor import load_trained


@dataclass
class MainLoss:
    """The loss that judges the last phase. A worker for a `Mapper`; a task is files and positions in them."""

    family: Family
    model: Location
    device: str
    settings: TrainSettings
    reached: str
    """The phase of the model's last step."""

    def __call__(self, task: tuple[list[Location], Indices]) -> float:
        with no_hub_kernels(), tf32(self.settings.tf32), torch.no_grad():
            return self._mean(Shards(task[0]), task[1])

    def _mean(self, examples: Shards, positions: Indices) -> float:
        family, model, tokenizer = load_trained(self.family, self.model, self.device, self.settings.precision)
        phase, device = family.phases()[-1], torch.device(self.device)
        name, total, count = phase.judged_by, 0.0, 0
        begun = self.reached == phase.name  # or else the loss would read what `begin` has yet to fill
        for batch in chunks(longest_first(positions, examples.lengths()), self.settings.batch_size):
            rows = examples.rows(batch)
            step = Step(phase.name, 0, {name: 1.0}, tokenizer, device, (0,), Group(0, 1, device), model, rows.copy)
            if phase.begin and not begun:
                phase.begin(model, step)
                begun = True
            rows = phase.rewrite(rows, step) if phase.rewrite else rows
            count += family.counts(rows, step)[name]
            for part in micro_batches(rows, self.settings.micro_batch_size, self.settings.micro_batch_tokens):
                total += float(family.losses(model, part, step)[name])
        return total / count if count else float("nan")
