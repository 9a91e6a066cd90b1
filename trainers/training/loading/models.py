"""A job's model as it was at a step: to train further, or to export."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch

from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.protocols import OtherModels, optional
from trainers.modeling.deferred import deferring_weights
from trainers.modeling.hardware import cast
from trainers.training.checkpoints.reader import Checkpoint
from trainers.training.checkpoints.store import Checkpoints
from trainers.training.group import Group
from trainers.training.job import TrainingJob
from trainers.training.loading.exporting import export


class Models:
    def __init__(self, job: TrainingJob, tokenizer: Tokenizer, checkpoints: Checkpoints, group: Group) -> None:
        self.job, self.tokenizer, self.checkpoints, self.group = job, tokenizer, checkpoints, group

    @contextmanager
    def at(self, step: int) -> Iterator[torch.nn.Module]:
        """The plain model of a checkpoint, or as built for step 0. Read its deferred weights within the block."""
        torch.manual_seed(self.job.seed)
        family, start = self.job.family, self.job.init_from
        start_from = optional(family, OtherModels).start_from
        with deferring_weights():
            model = start_from(start.fetch(), self.tokenizer) if start else family.build_model(self.tokenizer)
        if not step:
            yield model
            return
        with Checkpoint(self.checkpoints.at(step)) as checkpoint:
            checkpoint.load_weights(model)
            yield model

    def whole(self, step: int) -> torch.nn.Module:
        """On this worker's device, in the training's format."""
        with self.at(step) as model:
            return cast(model, self.group.device, self.job.family.precision)

    def export(self, step: int, output: Location, summary: Mapping[str, object]) -> None:
        """Write `model/` into `output`. Every worker calls it."""
        export(dataclasses.replace(self.job, output=output), lambda: self.at(step), summary, self.group)
