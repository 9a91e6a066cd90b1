"""A job's model as it was at a step: to train further, or to export."""

import dataclasses
from collections.abc import Mapping

import torch

from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.protocols import OtherModels, optional
from trainers.training.checkpoints.reader import Checkpoint
from trainers.training.checkpoints.store import Checkpoints
from trainers.training.group import Group
from trainers.training.job import TrainingJob, export


class Models:
    def __init__(self, job: TrainingJob, tokenizer: Tokenizer, checkpoints: Checkpoints, group: Group) -> None:
        self.job, self.tokenizer, self.checkpoints, self.group = job, tokenizer, checkpoints, group

    def at(self, step: int) -> torch.nn.Module:
        """The plain model, with the weights of a checkpoint, or as built for step 0."""
        torch.manual_seed(self.job.seed)
        family, start = self.job.family, self.job.init_from
        start_from = optional(family, OtherModels).start_from
        model: torch.nn.Module
        model = start_from(start.fetch(), self.tokenizer) if start else family.build_model(self.tokenizer)
        if step:
            with Checkpoint(self.checkpoints.at(step)) as checkpoint:
                checkpoint.load_weights(model)
        return model

    def export(self, step: int, output: Location, summary: Mapping[str, object]) -> None:
        """Write `model/` into `output`. Every worker calls it."""
        if self.group.leads:
            export(dataclasses.replace(self.job, output=output), self.at(step), summary)
        self.group.barrier()
