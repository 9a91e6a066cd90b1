"""A run folder: its files, its status, and the identity that keeps another run out of it."""

import dataclasses
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import yaml

from cluster.config.installation import versions
from cluster.config.migration import kept_settings, migrated
from cluster.config.paths import is_model_folder, model_folder_digest
from cluster.config.recipes import RETRIEVER, build_recipe, to_yaml, without_foreign_keys
from cluster.config.settings import Recipe
from cluster.config.trees import is_within, values_of
from cluster.folders.folder import Changes, Folder
from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.hub import is_commit
from data_pipeline.core.run_format import RUN_FORMAT
from data_pipeline.core.settings import PAGES
from data_pipeline.prepare.corpus import Corpus
from data_pipeline.prepare.records import TRAIN_FINGERPRINTS
from evaluators.results import Scores
from trainers.contract.family import Family
from trainers.contract.settings import LAYOUT_KEYS
from trainers.decoding.vllm.settings import EngineDecoding, VllmSettings
from trainers.modeling.weight_files import fetch_trained
from trainers.training.job import MODEL, ROUNDS, TRAINED, Summary

NOT_IDENTITY = (
    "output",
    "cluster",
    "wandb",
    "eval",
    *(f"{section}.{key}" for section in ("train", "retriever.train") for key in LAYOUT_KEYS),
)


def _agree(key: str, old: Any, new: Any) -> bool:
    """A revision that was never looked up agrees with any commit."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return all(_agree(key, *items) for items in zip(old, new, strict=True))
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return all(_agree(str(name), old[name], new[name]) for name in old)
    unknown = key.endswith("revision") and None in (old, new) and is_commit(old or new)
    return unknown or bool(old == new)


def differences(old: Recipe, new: Recipe) -> Changes:
    """The keys of a run's identity on which two recipes disagree."""
    before, after, absent = values_of(old), values_of(new), object()
    return {
        key: (before.get(key), after.get(key))
        for key in after | before
        if not is_within(key, NOT_IDENTITY)
        and before.get(key, absent) != after.get(key, absent)
        and not (key.endswith(("revision", "extra_train")) and _agree(key, before.get(key), after.get(key)))
        and {} not in (before.get(key), after.get(key))
    }


class RunRecord(TypedDict):
    """What `run.json` holds."""

    format_version: int
    versions: dict[str, str]
    wandb_id: str
    data_hashes: dict[str, str]
    revisions: NotRequired[dict[str, str]]
    task: str
    status: str
    error: str | None
    validation_limit: NotRequired[int | None]
    chosen: NotRequired[dict[str, Any]]
    """The keys of `train` that the family chose."""
    stage: NotRequired[str]


class RunFolder(Folder[RunRecord]):
    KIND, FORMAT = "run", RUN_FORMAT

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.model, self._config = self.root / MODEL, self.root / "config.yaml"

    @classmethod
    def trained(cls, address: str, key: str = "") -> "RunFolder":
        """A run that has its model, or an error that says why not."""
        run = cls(address)
        if not run.exists():
            raise InputError(f"{key}{address} is not a run folder: it has no run.json.")
        if not run.is_trained():
            raise InputError(f"{key}{address} has no trained model yet. Run its recipe to the end first.")
        return run

    def is_trained(self) -> bool:
        return (self.model / TRAINED).exists()

    def training(self) -> Summary:
        return cast(Summary, (self.model / TRAINED).read_json())

    def checked_model(self, family: Family) -> Path:
        """`model/` on this machine, if it and a folder of weights that it builds on are as training left them."""
        name, known = family.settings.name, self.record()["data_hashes"].get("model.name")
        if known and family.settings.reads_base() and is_model_folder(name) and model_folder_digest(name) != known:
            raise InputError(
                f"model.name={name}: its files are not those that {self.root} was trained on. "
                "Restore them, or train a new run."
            )
        return fetch_trained(self.model)

    @property
    def retriever(self) -> "RunFolder":
        """The run that gives this one its references."""
        return RunFolder(str(self.root / RETRIEVER))

    def corpus(self) -> Corpus:
        return Corpus.at(self.model / PAGES)

    def copy_of(self, other: "RunFolder") -> None:
        """Take in what using a trained run needs. The file that marks it as trained comes last."""
        files = [other.record_file, other._config, other.root / TRAIN_FINGERPRINTS, *other.model.children()]
        files += [file for folder in (other.root / "index").children() for file in folder.children()]
        for folder in (other.root / ROUNDS).children():
            files += [file for file in (*folder.children(), *(folder / MODEL).children()) if not file.is_folder()]
        for file in sorted(files, key=lambda file: file == other.model / TRAINED):
            (self.root / file.path.removeprefix(f"{other.root.path}/")).upload(file.fetch())

    def recipe(self, overrides: Sequence[str] = ()) -> Recipe:
        """The stored recipe. Keys that a later release adds take their defaults."""
        try:
            stored = migrated(dict(yaml.safe_load(self._config.read_bytes())))
        except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(f"{self._config} cannot be read: {first_line(error)}") from error
        self.record()  # a later format's recipe may mean something else
        layers = [(f"{self._config}: ", without_foreign_keys(stored))]
        recipe = build_recipe(layers, overrides)
        # The folder may be someone else's, so only an override can name a program to run.
        if isinstance(recipe.eval, EngineDecoding) and recipe.eval.vllm.command != VllmSettings.command:
            recipe = build_recipe(layers, [f"eval.vllm.command={VllmSettings.command}", *overrides])
        recipe.output = str(self.root)
        return recipe

    def followed_by(self, recipe: Recipe, tell: Callable[[str], None] = lambda message: None) -> Recipe:
        """The recipe, with the defaults that this run had if it is of an earlier release."""
        if not (kept := self.exists() and kept_settings(recipe.data, self.recipe().data)):
            return recipe
        listed = ", ".join(f"data.{key}={'null' if value is None else value}" for key, value in kept.items())
        tell(f"{recipe.output} keeps the rows that it began with: {listed}.")
        return dataclasses.replace(recipe, data=dataclasses.replace(recipe.data, **kept))

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuse an `output` that holds anything but this run."""
        # A start that was killed before `run.json` has left a lone `config.yaml`.
        self.refuse_foreign(lambda child: child == self._config and child.read_bytes() == to_yaml(recipe).encode())
        if self.exists():
            remedy = "Choose another output; with model.init_from, a new run starts from a finished one's weights."
            self.refuse_changes(differences(self.recipe(), recipe), remedy)

    def check_hashes(self, hashes: Mapping[str, str], remedy: str = "Choose another output.") -> None:
        known = self.record()["data_hashes"] if self.exists() else {}
        for key, value in hashes.items():
            if known.get(key, value) != value:
                raise InputError(
                    f"{self.root}: the content of {key} has changed since this run began. {remedy}".strip()
                )

    def begin(self, recipe: Recipe, hashes: Mapping[str, str], commits: Mapping[str, str] | None = None) -> None:
        """Record a launch. Call it with the lock held."""
        self.check_recipe(recipe)
        self.check_hashes(hashes)
        if self.exists() and recipe.eval.task_name() != self.record()["task"]:
            # Another task's settings stay in its own folder of eval/.
            recipe = dataclasses.replace(recipe, eval=self.recipe().eval)
        self._config.write_text(to_yaml(recipe))
        first: RunRecord = {
            "format_version": RUN_FORMAT,
            "versions": versions(),
            "wandb_id": secrets.token_hex(6),
            "data_hashes": {},
            "revisions": {},
            "task": recipe.eval.task_name(),
            "status": "running",
            "error": None,
        }
        record = self.record() if self.exists() else first
        record["data_hashes"] |= hashes
        if commits:
            record["revisions"] |= commits
        self.record_file.write_json(record | {"format_version": RUN_FORMAT, "status": "running", "error": None})

    def is_synthetic(self) -> bool:
        return any(source["synthetic"] for source in (self.root / "data.json").read_json()["sources"])

    def evaluations(self) -> dict[str, Scores]:
        """The scores in each finished `eval/` folder."""
        files = {folder.name: folder / "scores.json" for folder in (self.root / "eval").children()}
        return {name: file.read_json() for name, file in files.items() if file.exists()}
