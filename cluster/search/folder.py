"""A search's folder: its record, its trials' weights, and the winning recipe."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from cluster.config.migration import migrated
from cluster.config.recipes import RETRIEVER, UNUSED, flatten, to_yaml
from cluster.config.settings import Recipe
from cluster.folders.run import NOT_IDENTITY, is_within
from cluster.search.plan import RECORD, Plan
from cluster.search.records import Trial
from cluster.search.settings import CHANGEABLE, VALID_LOSS, SearchSettings
from cluster.search.trial import trial_folder
from data_pipeline.core.errors import InputError
from trainers.training.job import MODEL, PAUSED

FORMAT = 1
START = "start"
WEIGHTS = ("checkpoints", MODEL, PAUSED, RETRIEVER, "index")


class SearchFolder:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.root = plan, plan.output
        self._record, self.start = self.root / RECORD, self.root / START
        self.best, self.report = self.root / "best.yaml", self.root / "report.html"
        self._pruned: set[str] = set()

    def stored(self) -> dict[str, Any] | None:
        """The record of earlier launches. Refuses an `output` that holds anything but this search."""
        if not self._record.exists():
            taken = not self.root.is_folder() or any(child != self.start for child in self.root.children())
            if self.root.exists() and taken:
                raise InputError(f"output={self.root} exists and is not a search's folder. Choose another output.")
            return None
        record = self._record.read_json()
        if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
            raise InputError(f"{self._record} was not written by proofmill, so its folder is left as it is.")
        if record["format_version"] > FORMAT:
            raise InputError(f"{self.root} was written by a later proofmill. Upgrade to open it.")
        self._check_identity(migrated(record["recipe"]))
        return record

    def _check_identity(self, stored: Mapping[str, Any]) -> None:
        """A key that the stored recipe lacks is of a later release, and the trials had its default."""
        plan = self.plan
        free = [*NOT_IDENTITY, *(f"search.{key}" for key in CHANGEABLE), "search.space", UNUSED]
        defaults = Recipe(model=type(plan.start.model)())
        known = dict(flatten(dataclasses.asdict(defaults) | {"search": dataclasses.asdict(SearchSettings())}))
        before, after = known | dict(flatten(stored)), dict(flatten(plan.as_document()))
        measuring = ["eval.limit"]  # it also caps the validation that ends a trial's phases
        if plan.objective.name != VALID_LOSS:
            measuring += [key for key in after if key.startswith("eval.")]
        changed = {
            key: (before.get(key), value)
            for key, value in after.items()
            if before.get(key) != value and (key in measuring or not is_within(key, free))
        }
        if stored["search"]["space"] != plan.settings.space:
            changed["search.space"] = stored["search"]["space"], plan.settings.space
        if changed:
            listed = "; ".join(f"{key} is {old!r} there and {new!r} here" for key, (old, new) in changed.items())
            raise InputError(f"output={self.root} holds a different search: {listed}. Choose another output.")

    def write(self, document: Mapping[str, Any]) -> None:
        self._record.write_json(document)

    def prune(self, trials: Sequence[Trial], ranking: Sequence[Trial], again: bool = False) -> None:
        """Remove the weights of every trial that has ended, but for the best. Their histories stay."""
        kept = {trial.id for trial in ranking[: self.plan.settings.keep]}
        for trial in trials:
            if trial.status != "running" and trial.id not in kept and (again or trial.id not in self._pruned):
                self._pruned.add(trial.id)
                for name in WEIGHTS:
                    (trial_folder(self.root, trial) / name).remove()

    def steps_so_far(self, trial: Trial) -> int:
        history = trial_folder(self.root, trial) / "history.jsonl"
        return max(trial.steps, history.read_bytes().count(b"\n") if history.exists() else 0)

    def write_best(self, trained: Plan, trial: Trial, remark: str) -> None:
        recipe = trained.recipe(trial.params, self.root / "best")
        recipe.cluster.cache = trained.shared(recipe).cluster.cache
        self.best.write_text(f"# Trial {trial.id}. {' '.join(remark.split())}\n{to_yaml(recipe)}")
