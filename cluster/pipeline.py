"""A job: the stages in order, each skipped if the run folder already holds its result."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cluster.api import Stage
from cluster.console import Screen
from cluster.evaluation import Evaluation
from cluster.pool import Pool
from cluster.prepare import open_cache, prepare_tokenizer, tell_about_data
from cluster.recipes import family_of, split_override
from cluster.run_folder import RunFolder, differences, is_within
from cluster.scoring import scoring_mapper
from cluster.session import Session
from cluster.settings import Recipe
from cluster.tracking import Tracker
from cluster.train import train
from data_pipeline.encoding import PreparedSplit, full_manifest, prepare_examples
from data_pipeline.errors import InputError, RunError, first_line
from data_pipeline.hashing import digest, folder_digest
from data_pipeline.records import TRAIN_FINGERPRINTS, Records, load_fingerprints, open_inputs, prepare_records
from data_pipeline.settings import SPLITS, DataSettings
from data_pipeline.sources import absolute_path
from data_pipeline.splits import Fingerprints
from data_pipeline.storage import Location
from data_pipeline.tokenizer import Tokenizer
from evaluators.scoring import check_resources
from trainers.family import Family
from trainers.history import read_history
from trainers.job import TrainingJob
from trainers.settings import SCRATCH


def run_recipe(recipe: Recipe, until: Stage) -> dict[str, Any]:
    recipe = with_absolute_paths(recipe)
    with Screen() as screen, Session(recipe.cluster) as session:
        return _Job(recipe, screen, session).run(until)


def evaluate_run(address: str, overrides: Sequence[str]) -> dict[str, Any]:
    run = RunFolder.trained(address)
    stored, recipe = run.recipe(), with_absolute_paths(run.recipe(overrides))
    keys = [split_override(override)[0] for override in overrides]
    if "output" in keys:
        raise InputError(f"output cannot be set here: the scores go into {run.root}/eval.")
    changed = differences(stored, recipe)
    if fixed := [key for key in changed if not is_within(key, ["data"])]:
        raise InputError(
            f"{fixed[0]} is fixed once a run is trained. Only data.*, eval.*, cluster.* and wandb.* can change."
        )
    if "data.path" in keys:
        # How the training corpus was assembled says nothing about the new one.
        for key in ("subset", "valid_path", "test_path", "extra_train", "valid_fraction", "test_fraction"):
            if f"data.{key}" not in keys:
                setattr(recipe.data, key, getattr(DataSettings(), key))
    elif changed:
        raise InputError(f"{next(iter(changed))} can change only together with data.path, for new data.")
    with Screen() as screen, Session(recipe.cluster) as session:
        job = _Job(recipe, screen, session)
        return job.evaluate_new_data(stored) if "data.path" in keys else job.evaluate_own_data()


def is_model_folder(name: str) -> bool:
    return name != SCRATCH and Location.of(name).is_folder()


def with_absolute_paths(recipe: Recipe) -> Recipe:
    recipe = copy.deepcopy(recipe)
    data, model = recipe.data, recipe.model
    recipe.output = str(Location.of(recipe.output))
    data.path, data.valid_path, data.test_path = (
        path and absolute_path(path) for path in (data.path, data.valid_path, data.test_path)
    )
    for extra in data.extra_train:
        extra.path = absolute_path(extra.path)
    if recipe.eval.corpus:
        recipe.eval.corpus = str(Location.of(recipe.eval.corpus))
    if model.init_from:
        model.init_from = str(Location.of(model.init_from))
    if is_model_folder(model.name):
        model.name = str(Location.of(model.name))
    return recipe


class _Job:
    def __init__(self, recipe: Recipe, screen: Screen, session: Session) -> None:
        self.recipe, self.screen, self.session = recipe, screen, session
        self.folder, self.family = RunFolder(recipe.output), family_of(recipe)
        if "perplexity" in recipe.eval.metrics and type(self.family).target_losses is Family.target_losses:
            raise InputError(
                f"eval.metrics: family={recipe.family} has no target_losses, so it has no perplexity."
            )

    def run(self, until: Stage) -> dict[str, Any]:
        folder, recipe = self.folder, self.recipe
        folder.check_recipe(recipe)
        self.inputs = open_inputs(recipe.data, self.family.fields)
        hashes = {item.source.key: item.source.digest for item in self.inputs} | self._starting_weights()
        folder.check_hashes(hashes)
        splits = recipe.eval.splits if until == "evaluate" else []
        if folder.is_trained():
            return self._evaluate_trained(self._evaluations({split: split for split in splits}, None), recipe)
        if until != "prepare":
            check_resources(recipe.eval.metrics, recipe.eval.corpus, None)
            recipe.train.check_workers(self.session.placement.workers)
            if recipe.train.precision == "fp16" and not self.session.placement.gpus:
                raise InputError("train.precision=fp16 needs a GPU. On CPUs use fp32 or bf16.")
        records = self._records()
        start = self._starting_run()
        with self.screen.bar("Loading the model's files"):
            self.family.check(recipe.eval, start.model.fetch() if start else None)
            tokenizer = start.model if start else prepare_tokenizer(self.family, records, open_cache(recipe))
        hashes |= {"the tokenizer": Tokenizer.digest(tokenizer)}
        folder.check_hashes(hashes)
        prepared = self._examples(records, SPLITS, tokenizer)
        with self._launch(recipe, hashes) as tracker:
            self._write_manifest(records, prepared, folder.root)
            (folder.root / TRAIN_FINGERPRINTS).upload((records.folder / TRAIN_FINGERPRINTS).fetch())
            if until != "prepare":
                self._train(prepared, tokenizer, start, tracker)
            evaluations = self._evaluations({split: split for split in splits}, None)
            self._evaluate(evaluations, prepared, tracker)
        return self._result(evaluations)

    def evaluate_own_data(self) -> dict[str, Any]:
        """The corpus is needed only if there is something to generate."""
        evaluations = self._evaluations({split: split for split in self.recipe.eval.splits}, None)
        if all(item.is_generated() for item in evaluations.values()):
            return self._evaluate_trained(evaluations, self.recipe)
        return self.run("evaluate")

    def evaluate_new_data(self, stored: Recipe) -> dict[str, Any]:
        data = self.recipe.data
        self.inputs = open_inputs(data, self.family.fields)
        key = digest([item.source.digest for item in self.inputs], dataclasses.asdict(data) | {"path": None})
        stem = re.sub(r"[^\w-]+", "-", str(data.path).rpartition("/")[2].partition(".")[0])[:60]
        names = {split: f"{stem}-{key[:8]}" + f"-{split}" * (split != "test") for split in self.recipe.eval.splits}
        trained_on = load_fingerprints(self.folder.root / TRAIN_FINGERPRINTS)
        return self._evaluate_trained(self._evaluations(names, key), stored, trained_on)

    def _evaluate_trained(
        self, evaluations: Mapping[str, Evaluation], kept: Recipe, trained_on: Fingerprints | None = None
    ) -> dict[str, Any]:
        """Do what is left for a run that has its model. `kept` is the recipe that its folder goes on holding."""
        unfinished = self.folder.record()["status"] != "finished"
        if not evaluations or (all(item.is_scored() for item in evaluations.values()) and not unfinished):
            return self._result(evaluations)
        missing = [split for split, item in evaluations.items() if not item.is_generated()]
        prepared = {}
        if missing:
            check_resources(self.recipe.eval.metrics, self.recipe.eval.corpus, None)
            self.session.placement  # noqa: B018 - refuses too many workers
            records = self._records(trained_on)
            for split in missing:
                if not records.files(split):
                    raise InputError(
                        f"data.path={self.recipe.data.path} has no {split} rows to score (eval.splits)."
                    )
            self.family.check(self.recipe.eval, self.folder.model.fetch())
            prepared = self._examples(records, missing, self.folder.model)
        with self._launch(kept, {}) as tracker:
            for split in missing if trained_on is not None else ():
                self._write_manifest(records, {split: prepared[split]}, evaluations[split].folder)
            self._evaluate(evaluations, prepared, tracker)
        return self._result(evaluations)

    @contextmanager
    def _launch(self, recipe: Recipe, hashes: Mapping[str, str]) -> Iterator[Tracker]:
        """Hold the run folder, and leave in it a status that tells how this launch ended."""
        with self.folder.locked():
            self.folder.begin(recipe, hashes)
            self.screen.log_to(self.folder.log)
            try:
                with Tracker(self.recipe, self.folder, self.screen) as tracker:
                    yield tracker
            except Exception as error:
                self.folder.update(status="failed", error=first_line(error))
                if isinstance(error, InputError):
                    raise
                reason = (
                    str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {first_line(error)}"
                )
                raise RunError(f"{reason} The log is {self.folder.log}") from error
            except BaseException:
                self.folder.update(status="interrupted")
                raise
            reached = (
                "evaluate" if self.folder.evaluations() else "train" if self.folder.is_trained() else "prepare"
            )
            self.folder.update(status="finished", stage=reached)

    def _starting_weights(self) -> dict[str, str]:
        """A hash of the weights that training starts from, where they are the user's own and still there."""
        model = self.recipe.model
        if model.init_from:
            start = RunFolder(model.init_from)
            return {"model.init_from": start.training()["digest"]} if start.is_trained() else {}
        if is_model_folder(model.name):
            return {"model.name": folder_digest(Location.of(model.name), (".safetensors", ".json"))}
        return {}

    def _starting_run(self) -> RunFolder | None:
        if not self.recipe.model.init_from:
            return None
        start = RunFolder.trained(self.recipe.model.init_from, "model.init_from=")
        if (theirs := start.recipe().family) != self.recipe.family:
            raise InputError(
                f"model.init_from={start.root} is a run of family {theirs}, not {self.recipe.family}."
            )
        return start

    def _records(self, trained_on: Fingerprints | None = None) -> Records:
        with self.screen.bar("Reading rows") as bar:
            cache = open_cache(self.recipe)
            return prepare_records(
                self.inputs, self.recipe.data, self.family.fields, cache, trained_on, bar.update
            )

    def _examples(self, records: Records, splits: Sequence[str], tokenizer: Location) -> dict[str, PreparedSplit]:
        pool = Pool(self.session, self.screen, "Preparing shards")
        return prepare_examples(records, splits, self.family, tokenizer, open_cache(self.recipe), pool)

    def _write_manifest(self, records: Records, prepared: Mapping[str, PreparedSplit], folder: Location) -> None:
        manifest = full_manifest(records, prepared)
        (folder / "data.json").write_json(manifest)
        tell_about_data(manifest, folder / "data.json", self.screen)

    def _train(
        self, prepared: Mapping[str, PreparedSplit], tokenizer: Location, start: RunFolder | None, tracker: Tracker
    ) -> None:
        recipe, folder = self.recipe, self.folder
        # Validation keeps the rows of the first launch, or the best model would be chosen on shifting ground.
        if "validation_limit" not in folder.record():
            folder.update(validation_limit=recipe.eval.limit)
        job = TrainingJob(
            family=self.family,
            settings=recipe.train,
            seed=recipe.seed,
            tokenizer=tokenizer,
            train=prepared["train"].files,
            valid=prepared["valid"].files,
            output=folder.root,
            valid_limit=folder.record()["validation_limit"],
            valid_seed=recipe.data.seed,
            init_from=start.model if start else None,
        )
        train(job, self.session, self.screen, tracker)

    def _evaluations(self, names: Mapping[str, str], data_key: str | None) -> dict[str, Evaluation]:
        return {
            split: Evaluation(
                self.folder.root / "eval" / name,
                self.recipe.eval,
                {"model": self.folder.training()["digest"], "data": data_key},
            )
            for split, name in names.items()
        }

    def _evaluate(
        self, evaluations: Mapping[str, Evaluation], prepared: Mapping[str, PreparedSplit], tracker: Tracker
    ) -> None:
        if not evaluations:
            return
        tracker.catch_up(read_history(self.folder.root))
        for split, evaluation in evaluations.items():
            if not evaluation.is_generated():
                pool = Pool(self.session, self.screen, f"Generating {split}", for_model=True)
                seed, device = self.recipe.data.seed, self.session.placement.device
                evaluation.generate(self.family, self.folder.model, prepared[split].files, seed, device, pool)
            if not evaluation.is_scored():
                mapper = scoring_mapper(self.session, self.screen, always_pool=bool(self.recipe.cluster.address))
                for note in evaluation.score(mapper, self._page_of(evaluation))["notes"]:
                    self.screen.say(f"Note: {note}", "yellow")
        tracker.log_evaluations()

    def _page_of(self, evaluation: Evaluation) -> Location:
        """The run's own page is about `test`, or its first split while it has no scores for that."""
        name, root = evaluation.folder.name, self.folder.root
        stands_in = name == self.recipe.eval.splits[0] and "test" not in [
            *self.folder.evaluations(),
            *self.recipe.eval.splits,
        ]
        return (root if name == "test" or stands_in else evaluation.folder) / "report.html"

    def _result(self, evaluations: Mapping[str, Evaluation]) -> dict[str, Any]:
        return {
            "output": str(self.folder.root),
            "status": self.folder.record()["status"],
            "scores": {item.folder.name: item.scores.read_json() for item in evaluations.values()},
        }
