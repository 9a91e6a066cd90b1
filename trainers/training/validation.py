"""An exported model's main loss, on rows that no phase has chosen."""

from dataclasses import dataclass
from typing import Any

import torch

from data_pipeline.core.errors import lack_of_memory
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Indices, Shards
from data_pipeline.core.storage import Location
from trainers.contract.family import Family
from trainers.contract.phase import Step
from trainers.contract.settings import TrainSettings
from trainers.modeling.hardware import chosen_kernels
from trainers.modeling.process_state import no_hub_kernels
from trainers.training.batches import chunks, longest_first, micro_batches
from trainers.training.group import Group
from trainers.training.predictor import load_trained
from trainers.training.stepping.micro_batch import halved

# A CPU gives no error when memory runs out, so passes have a limit from the start.
PASS_TOKENS = 4096


@dataclass
class MainLoss:
    """The loss that judges the last phase. A worker for a `Mapper`; a task is files and positions in them."""

    family: Family
    model: Location
    device: str
    settings: TrainSettings
    reached: str
    """The phase of the model's last step."""
    gpus: int = 1

    def __post_init__(self) -> None:
        self._tokens = self.settings.micro_batch_tokens or PASS_TOKENS

    def __call__(self, task: tuple[list[Location], Indices]) -> float:
        with no_hub_kernels(), chosen_kernels(self.settings.tf32), torch.no_grad():
            return self._mean(Shards(task[0]), task[1])

    def _mean(self, examples: Shards, positions: Indices) -> float:
        family, model, tokenizer = load_trained(
            self.family, self.model, self.device, self.settings.precision, self.gpus
        )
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
            total += self._sum(family, model, rows, step)
        return total / count if count else float("nan")

    def _sum(self, family: Family, model: Any, rows: list[Row], step: Step) -> float:
        """If memory runs out, the micro-batch is halved for good."""
        [name], total = step.weights, 0.0
        while rows:
            part = micro_batches(rows, self.settings.micro_batch_size, self._tokens)[0]
            try:
                total += float(family.losses(model, part, step)[name])
                rows = rows[len(part) :]
            except Exception as error:
                if not (lack_of_memory(error) and (tokens := halved(part))):
                    raise
                self._tokens = tokens
        return total
