"""What every stage is given, and what they hand to each other."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from cluster.config.recipes import family_of
from cluster.config.settings import Recipe
from cluster.folders.revisions import Revisions
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.tracking import Tracker
from cluster.runtime.workers import Workers
from cluster.stages import Stage
from data_pipeline.core.errors import InputError, RunError, reason_of
from data_pipeline.core.storage import Location
from data_pipeline.prepare.corpus import pages_digest
from data_pipeline.prepare.examples import PreparedSplit
from data_pipeline.prepare.inputs import Input, open_inputs
from data_pipeline.prepare.manifest import CorpusReport
from data_pipeline.prepare.records import Records
from trainers.contract.family import Family
from trainers.contract.protocols import OwnData, optional


@dataclass(frozen=True)
class Data:
    """A job's rows, in the cache."""

    family: Family
    """With its pages and its cache."""
    records: Records
    pages: CorpusReport | None
    tokenizer: Location
    examples: Mapping[str, PreparedSplit] = field(default_factory=dict)
    """By split. There are none while they wait for a retriever that the run has yet to get."""


@dataclass(frozen=True)
class Plan:
    """The work that is left, once it has passed every check."""

    recipe: Recipe
    """The one that the run folder will hold."""
    hashes: Mapping[str, str]
    data: Data | None
    """None if all predictions are there, and only need scoring."""


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    workers: Workers
    until: Stage
    commits: Mapping[str, str] | None
    """Of the hub's models and datasets."""
    nested: bool = False
    """It is part of another job, and writes to that one's log."""
    trained_with: Recipe | None = None
    """For `evaluate RUN`, the run's own recipe, of which `recipe` is a change."""
    is_new_data: bool = False
    with_baseline: bool = True
    """A study compares its runs with each other, so they need none."""

    @classmethod
    def of(cls, recipe: Recipe, workers: Workers, until: Stage = "evaluate", nested: bool = False) -> Self:
        """With the commits and the defaults that the run in `output` has had so far."""
        folder = RunFolder(recipe.output)
        recipe = folder.followed_by((revisions := Revisions.of(folder)).pin(recipe), workers.screen.warn)
        return cls(recipe, workers, until, revisions.commits, nested)

    @property
    def screen(self) -> Screen:
        return self.workers.screen

    @cached_property
    def folder(self) -> RunFolder:
        return RunFolder(self.recipe.output)

    @cached_property
    def family(self) -> Family:
        """For what its settings alone decide. The one that works on rows is in `Data`."""
        return family_of(self.recipe)

    @property
    def retrieves(self) -> bool:
        return bool(self.recipe.retriever.run or self.recipe.retriever.recipe)

    @cached_property
    def inputs(self) -> list[Input]:
        return open_inputs(self.recipe.data, self.family.fields, optional(self.family, OwnData).reader())

    @cached_property
    def input_hashes(self) -> dict[str, str]:
        return {item.source.key: item.source.digest for item in self.inputs} | pages_digest(self.recipe.data)

    @contextmanager
    def launch(self, plan: Plan) -> Iterator[Tracker]:
        """Hold the run folder, and leave in it a status that tells how this launch ended."""
        folder, screen = self.folder, self.screen
        with folder.locked(screen.say):
            folder.begin(plan.recipe, plan.hashes, self.commits)
            if not self.nested:
                screen.log_to(folder.log)
            try:
                run_id = folder.record()["wandb_id"]
                with folder.recording_failure(), Tracker(self.recipe, folder.root, run_id, screen) as tracker:
                    yield tracker
            except Exception as error:
                if isinstance(error, InputError) or self.nested:
                    raise
                raise RunError(f"{reason_of(error)} The log is {folder.log}") from error
            reached = "evaluate" if folder.evaluations() else "train" if folder.is_trained() else "prepare"
            folder.update(status="finished", stage=reached)
