"""A job: the stages in order, each skipped if the run folder already holds its result."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cluster.api import Stage
from cluster.config.paths import is_model_folder, model_folder_digest, with_absolute_paths
from cluster.config.recipes import check_retriever, family_of, retriever_recipe
from cluster.config.settings import Recipe
from cluster.folders.revisions import Revisions
from cluster.folders.run import RunFolder
from cluster.runtime.console import Screen
from cluster.runtime.pool import Here
from cluster.runtime.tracking import Tracker
from cluster.runtime.workers import Workers
from cluster.stages.evaluate import Evaluation
from cluster.stages.leakage import leak_through, record_all_learnt, refuse_leak
from cluster.stages.prepare import open_cache, prepare_tokenizer, tell_about_data
from cluster.stages.retrieval import retrieve
from cluster.stages.rounds import earlier_models, report_rounds
from cluster.stages.train import train
from data_pipeline.core.errors import InputError, RunError, first_line, reason_of
from data_pipeline.core.hashing import digest
from data_pipeline.core.settings import FILE_KEYS, PAGES, SPLITS
from data_pipeline.core.storage import Location
from data_pipeline.prepare.corpus import pages_digest, prepare_corpus
from data_pipeline.prepare.examples import PreparedSplit, full_manifest, prepare_examples
from data_pipeline.prepare.inputs import build_inputs, open_inputs
from data_pipeline.prepare.records import TRAIN_FINGERPRINTS, Records, load_fingerprints, prepare_records
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.reports.tables import number
from evaluators.scoring.documents import check_resources, check_theory
from trainers.contract.settings import SCRATCH
from trainers.training.history import read_history
from trainers.training.job import TRAINED, TrainingJob

SAME_VERSIONS = "Install the versions that its run.json lists."


class Job:
    def __init__(self, recipe: Recipe, screen: Screen, workers: Workers, nested: bool = False) -> None:
        """A `nested` job is another's retriever, and writes to that one's log."""
        self.revisions = Revisions.of(RunFolder(recipe.output))
        recipe = self.revisions.pin(recipe)
        self.recipe, self.screen, self.workers, self.nested = recipe, screen, workers, nested
        self.retrieves = bool(recipe.retriever.run or recipe.retriever.recipe)
        self.corpus_manifest: dict[str, Any] | None = None
        self.folder, self.family = RunFolder(recipe.output), family_of(recipe)
        if "perplexity" in recipe.eval.metrics and not self.family.gives_perplexity():
            raise InputError(
                f"eval.metrics: this model has no perplexity: family={recipe.family} gives it no target_losses."
            )

    def run(self, until: Stage) -> dict[str, Any]:
        self._check_folder()
        return self._run(until)

    @contextmanager
    def ready_to_train(self) -> Iterator[tuple[TrainingJob, Tracker]]:
        """Prepare, and hold the run folder for a caller that trains in stretches."""
        self._check_folder()
        with self._prepared(self._open_inputs(), "train") as (training, _, tracker):
            yield training, tracker

    def _check_folder(self) -> None:
        self.recipe = self.folder.followed_by(self.recipe, self.screen.warn)
        self.folder.check_recipe(self.recipe)
        if self.recipe.retriever.recipe and not self.recipe.retriever.run and self.folder.retriever.exists():
            # This run's recipe holds only the name of the retriever's, which may have been edited.
            self.folder.retriever.check_recipe(self._retriever_recipe())

    def _check_scoring(self) -> None:
        settings = self.recipe.eval
        check_resources(settings.metrics, settings.corpus, None)
        check_theory(settings.metrics, settings.theory, "eval.theory=")

    def _open_inputs(self) -> dict[str, str]:
        """Returns their hashes."""
        hashes = self._open_data() | self._starting_weights()
        self.folder.check_hashes(hashes)
        return hashes

    def _open_data(self) -> dict[str, str]:
        self.inputs = open_inputs(self.recipe.data, self.family.fields, self.family.reader())
        return {item.source.key: item.source.digest for item in self.inputs} | pages_digest(self.recipe.data)

    def _run(self, until: Stage) -> dict[str, Any]:
        hashes = self._open_inputs()
        splits = self.recipe.eval.splits if until == "evaluate" else []
        if self.folder.is_trained():
            return self._evaluate_trained(self._own_evaluations(splits), self.recipe)
        with self._prepared(hashes, until) as (training, prepared, tracker):
            if until != "prepare":
                train(training, self.workers, self.screen, tracker)
            evaluations = self._own_evaluations(splits)
            self._evaluate(evaluations, prepared, tracker)
        return self._result(evaluations)

    @contextmanager
    def _prepared(
        self, hashes: dict[str, str], until: Stage
    ) -> Iterator[tuple[TrainingJob, dict[str, PreparedSplit], Tracker]]:
        """Check all that the stages up to `until` need, prepare the data, and launch."""
        folder, recipe = self.folder, self.recipe
        if until != "prepare":
            self._check_scoring()
            recipe.train.check_workers(self.workers.placement().workers)
            if recipe.train.precision == "fp16" and not self.workers.placement().gpus:
                raise InputError("train.precision=fp16 needs a GPU. On CPUs use fp32 or bf16.")
        if recipe.data.version == 1 and not (self.nested or folder.exists()):
            self.screen.warn("data.version=1 splits as 0.1.0 did, which lets near copies into the test set.")
        records = self._records()
        if until != "prepare":
            self.family.check_tools(records, recipe.eval if until == "evaluate" else None, training=True)
        start = self._starting_run(records)
        with self.screen.bar("Loading the model's files"):
            self.family.check(recipe.eval, start.checked_model(self.family) if start else None)
            tokenizer = start.model if start else prepare_tokenizer(self.family, records, open_cache(recipe))
        hashes |= {"the tokenizer": Tokenizer.digest(tokenizer)} | records.hashes()
        folder.check_hashes(hashes)
        given = self._given_retriever(records)
        # Examples come first, so that bad data leaves no folder, unless they wait for the retriever inside it.
        prepared = {} if self.retrieves else self._examples(records, SPLITS, tokenizer)
        with self._launch(recipe, hashes) as tracker:
            if self.retrieves:
                self._obtain_retriever(given)
                prepared = self._examples(records, SPLITS, tokenizer)
            learnt = recipe.model.name == SCRATCH
            size = {"vocabulary": Tokenizer(tokenizer.fetch()).size} if learnt else {}
            self._write_manifest(records, prepared, folder.root, **size)
            teachers = [*filter(None, [start]), *[folder.retriever] * self.retrieves]
            record_all_learnt(folder, records, teachers)
            # Validation keeps the rows of the first launch, or the best model would be chosen on shifting ground.
            if until != "prepare" and "validation_limit" not in folder.record():
                folder.update(validation_limit=recipe.eval.limit)
            try:
                yield self._training(prepared, tokenizer, start), prepared, tracker
            finally:
                if any(phase.interlude for phase in self.family.phases()):
                    record_all_learnt(folder, records, teachers)

    def evaluate_own_data(self, stored: Recipe) -> dict[str, Any]:
        """The corpus must be as it was. It may be gone if there is nothing to generate."""
        evaluations = [item.beside_a_larger() for item in self._own_evaluations(self.recipe.eval.splits)]
        generates, hashes = not all(item.is_generated() for item in evaluations), {}
        try:
            hashes = self._open_data()
        except InputError as error:
            if generates:
                raise
            self.screen.warn(
                f"These are the predictions for the data as it was, which cannot be read now: {error}"
            )
        self.folder.check_hashes(hashes, "Put it back, or score the run on it as new data, with data.path=FILE.")
        if generates:
            self.folder.check_hashes(self._starting_weights(), "Put it back.")
        is_a_sample = any(item.name != item.folder.name for item in evaluations)
        return self._evaluate_trained(evaluations, stored if is_a_sample else self.recipe)

    def evaluate_new_data(self, stored: Recipe) -> dict[str, Any]:
        data, contents = self.recipe.data, self._open_data()
        # Where the rows come from is no part of the name, so that every run has the same one for them.
        origin = dict.fromkeys(["path", "revision", "valid_revision", "test_revision", *FILE_KEYS])
        key = digest(contents, dataclasses.asdict(data) | origin | {"leakage": data.leakage == "drop"})
        stem = re.sub(r"[^\w-]+", "-", str(data.path).rpartition("/")[2].partition(".")[0])[:60]
        names = {split: f"{stem}-{key[:8]}" + f"-{split}" * (split != "test") for split in self.recipe.eval.splits}
        evaluations = [item.beside_a_larger() for item in self._evaluations(names, key)]
        return self._evaluate_trained(evaluations, stored, is_new_data=True)

    def _evaluate_trained(
        self, evaluations: Sequence[Evaluation], kept: Recipe, is_new_data: bool = False
    ) -> dict[str, Any]:
        """Do what is left for a run that has its model. `kept` is the recipe that its folder goes on holding."""
        unfinished = self.folder.record()["status"] != "finished"
        if not evaluations or (all(item.is_scored() for item in evaluations) and not unfinished):
            return self._result(evaluations)
        missing = list(dict.fromkeys(item.split for item in evaluations if not item.is_generated()))
        prepared = {}
        if missing:
            self._check_scoring()
            self.workers.placement()  # refuses too many workers
            records = self._records(kept if is_new_data else None)
            self.folder.check_hashes({} if is_new_data else records.hashes(), SAME_VERSIONS)
            for split in missing:
                if not records.files(split):
                    raise InputError(
                        f"data.path={self.recipe.data.path} has no {split} rows to score (eval.splits)."
                    )
            self.family.check_tools(records, self.recipe.eval, training=False)
            self.family.check(self.recipe.eval, self.folder.checked_model(self.family))
            prepared = self._examples(records, missing, self.folder.model)
        with self._launch(kept, {}) as tracker:
            for item in (item for item in evaluations if is_new_data and item.split in missing):
                self._write_manifest(records, {item.split: prepared[item.split]}, item.folder)
                if self.family.cites_pages:
                    (item.folder / PAGES).upload(self.family.corpus.file.fetch())
            self._evaluate(evaluations, prepared, tracker)
        return self._result(evaluations)

    @contextmanager
    def _launch(self, recipe: Recipe, hashes: Mapping[str, str]) -> Iterator[Tracker]:
        """Hold the run folder, and leave in it a status that tells how this launch ended."""
        with self.folder.locked(self.screen.say):
            self.folder.begin(recipe, hashes, self.revisions.commits)
            if not self.nested:
                self.screen.log_to(self.folder.log)
            try:
                with Tracker(self.recipe, self.folder, self.screen) as tracker:
                    yield tracker
            except Exception as error:
                with suppress(OSError):  # the disk may be what failed
                    self.folder.update(status="failed", error=first_line(error))
                if isinstance(error, InputError) or self.nested:
                    raise
                raise RunError(f"{reason_of(error)} The log is {self.folder.log}") from error
            except BaseException:
                self.folder.update(status="interrupted")
                raise
            reached = (
                "evaluate" if self.folder.evaluations() else "train" if self.folder.is_trained() else "prepare"
            )
            self.folder.update(status="finished", stage=reached)

    def _starting_weights(self) -> dict[str, str]:
        """A hash of the weights that training starts from, where they are the user's own and still there."""
        model, hashes = self.recipe.model, {}
        for key, address in (("model.init_from", model.init_from), ("retriever.run", self.recipe.retriever.run)):
            if address and (run := RunFolder(address)).is_trained():
                hashes[key] = run.training()["digest"]
        if (self.family.reads_base() or not model.init_from) and is_model_folder(model.name):
            hashes["model.name"] = model_folder_digest(model.name)
        return hashes

    def _given_retriever(self, records: Records) -> RunFolder | None:
        """`retriever.run`, checked, unless this run has its copy already."""
        address = self.recipe.retriever.run
        if not address or self.folder.retriever.is_trained():
            return None
        given = RunFolder.trained(address, "retriever.run=")
        check_retriever(self.recipe, given.recipe(), f"retriever.run={address}")
        refuse_leak(given, records, "retriever.run")
        return given

    def _retriever_recipe(self) -> Recipe:
        recipe = with_absolute_paths(retriever_recipe(self.recipe))
        recipe.output, recipe.cluster.cache = str(self.folder.retriever.root), str(open_cache(self.recipe))
        return recipe

    def _obtain_retriever(self, given: RunFolder | None) -> None:
        if given:
            self.folder.retriever.copy_of(given)
        elif not self.recipe.retriever.run:
            self.screen.say(f"The retriever, {self.recipe.retriever.recipe}:", "bold")
            result = Job(self._retriever_recipe(), self.screen, self.workers, nested=True).run("evaluate")
            for split, scores in result["scores"].items():
                figures = (f"{name} {number(entry['value'])}" for name, entry in scores["metrics"].items())
                self.screen.say(f"On {split}: {', '.join(figures)}.")
            self.screen.say("The model that reads what it retrieves:", "bold")

    def _starting_run(self, records: Records) -> RunFolder | None:
        if not self.recipe.model.init_from:
            return None
        start = RunFolder.trained(self.recipe.model.init_from, "model.init_from=")
        if (theirs := start.recipe().family) != self.recipe.family:
            raise InputError(
                f"model.init_from={start.root} is a run of family {theirs}, not {self.recipe.family}."
            )
        self.family.check_start(start.recipe().model)
        # A retriever that learnt these proofs would hand over their references.
        if self.family.ranked_pages() or self.recipe.data.leakage != "report":
            refuse_leak(start, records, "model.init_from")
        elif leak := leak_through(start, records, "model.init_from"):
            self.screen.warn(leak)
        return start

    def _records(self, trained: Recipe | None = None) -> Records:
        """With `trained`, the recipe of this finished run, the data is new to it."""
        cache = self.family.cache = open_cache(self.recipe)
        trained_on = load_fingerprints(self.folder.root / TRAIN_FINGERPRINTS) if trained else None
        trained_rows = self._records_of(trained) if trained and self.recipe.data.near_copy else None
        inputs = build_inputs(self.inputs, cache, self.workers.pool("Building the corpus"))
        with self.screen.bar("Reading rows") as bar:
            data = self.recipe.data
            fields = self.family.fields
            records = prepare_records(inputs, data, fields, cache, trained_on, bar.update, trained_rows)
            if self.family.cites_pages:
                own = None if trained_on is None else self.folder.corpus()
                self.family.corpus, self.corpus_manifest = prepare_corpus(records, data, cache, own)
                ranks = self.retrieves or self.family.ranked_pages()
                if ranks and not (own or self.family.corpus.training_pages):
                    raise InputError(
                        f"data.path={data.path} has no pages to retrieve: no training proof cites one. "
                        "Name a file of pages with data.pages, or a column with data.columns.references."
                    )
            return records

    def _records_of(self, trained: Recipe) -> Records | None:
        """The rows that the run was given, if its data is still there and as it was."""
        job = Job(trained, self.screen, self.workers, nested=True)
        try:
            self.folder.check_hashes(job._open_data(), "")
        except InputError as error:
            self.screen.warn(f"Only exact copies of the training rows are looked for, not near copies: {error}")
            return None
        return job._records()

    def _examples(self, records: Records, splits: Sequence[str], tokenizer: Location) -> dict[str, PreparedSplit]:
        cache = open_cache(self.recipe)
        if self.retrieves:
            run, device = self.folder.retriever, self.workers.placement().device
            retriever = family_of(run.recipe())
            retriever.corpus = self.family.corpus
            pool = self.workers.pool("Retrieving", for_model=True)
            records = retrieve(records, splits, retriever, run.model, cache, device, pool)
        pool = self.workers.pool("Preparing shards")
        return prepare_examples(records, splits, self.family, tokenizer, cache, pool)

    def _write_manifest(
        self, records: Records, prepared: Mapping[str, PreparedSplit], folder: Location, **more: int
    ) -> None:
        manifest = full_manifest(records, prepared) | {"corpus": self.corpus_manifest} | more
        (folder / "data.json").write_json(manifest)
        tell_about_data(manifest, folder / "data.json", self.screen)

    def _training(
        self, prepared: Mapping[str, PreparedSplit], tokenizer: Location, start: RunFolder | None
    ) -> TrainingJob:
        recipe, folder = self.recipe, self.folder
        return TrainingJob(
            family=self.family,
            settings=recipe.train,
            seed=recipe.seed,
            tokenizer=tokenizer,
            train=prepared["train"].files,
            valid=prepared["valid"].files,
            output=folder.root,
            valid_limit=folder.record().get("validation_limit"),
            valid_seed=recipe.data.seed,
            init_from=start.model if start else None,
            test=prepared["test"].files,
        )

    def _own_evaluations(self, splits: Sequence[str]) -> list[Evaluation]:
        return self._evaluations({split: split for split in splits}, None)

    def _evaluations(self, names: Mapping[str, str], data_key: str | None) -> list[Evaluation]:
        """A task other than that of the run's first launch has folders of its own, so that both are kept."""
        task = self.recipe.eval.task
        suffix = "" if task == self.folder.record()["task"] else f"-{task.replace('_', '-')}"
        earlier = earlier_models(self.folder.root, self.family)
        models = {**{f"-{name}": model for name, model in earlier.items()}, "": self.folder.model}
        return [
            Evaluation(
                self.folder.root / "eval" / (name + suffix + way + which),
                self.family,
                dataclasses.replace(self.recipe.eval, **changes),
                model,
                split,
                {"model": (model / TRAINED).read_json()["digest"], "data": data_key},
            )
            for split, name in names.items()
            for way, changes in self.family.evaluations(self.recipe.eval).items()
            for which, model in models.items()
        ]

    def _evaluate(
        self, evaluations: Sequence[Evaluation], prepared: Mapping[str, PreparedSplit], tracker: Tracker
    ) -> None:
        if not evaluations:
            return
        tracker.catch_up(read_history(self.folder.root))
        for evaluation in evaluations:
            if kept := evaluation.stored.keep_earlier(self._page_of(evaluation)):
                self.screen.say(f"What eval/{evaluation.folder.name} held is kept in eval/{kept.name}.")
            if not evaluation.is_generated():
                pool = self.workers.pool(f"Generating {evaluation.folder.name}", for_model=True)
                seed, device = self.recipe.data.seed, self.workers.placement().device
                if self.family.calls_a_server():
                    pool, device = Here(self.screen, f"Requesting {evaluation.folder.name}"), "cpu"
                split = prepared[evaluation.split]
                evaluation.generate(split.files, seed, device, pool, self.screen.say, split.marks())
            if not evaluation.is_scored():
                for note in evaluation.score(self.workers.scorer(), self._page_of(evaluation))["notes"]:
                    self.screen.say(f"Note: {note}", "yellow")
        rounds = len(earlier_models(self.folder.root, self.family)) + 1
        for start in range(0, len(evaluations), rounds) if rounds > 1 else ():
            each_round = evaluations[start : start + rounds]
            report_rounds(self._page_of(each_round[-1]).parent, each_round, self.workers.scorer())
        tracker.log_evaluations()

    def _page_of(self, evaluation: Evaluation) -> Location:
        """The run's own page is about `test`, or its first split while it has no scores for that."""
        name, root = evaluation.folder.name, self.folder.root
        stands_in = name == self.recipe.eval.splits[0] and "test" not in [
            *self.folder.evaluations(),
            *self.recipe.eval.splits,
        ]
        return (root if name == "test" or stands_in else evaluation.folder) / "report.html"

    def _result(self, evaluations: Sequence[Evaluation]) -> dict[str, Any]:
        samples = {item.name: item.folder.name for item in evaluations if item.name != item.folder.name}
        return {
            "output": str(self.folder.root),
            "status": self.folder.record()["status"],
            "scores": {item.name: item.scores.read_json() for item in evaluations},
        } | ({"folders": samples} if samples else {})
