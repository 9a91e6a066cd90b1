"""The evaluate stage: the model answers each example, shard by shard, into `predictions.jsonl`."""

import dataclasses
import functools
import json
import math
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from cluster.config.settings import EvalSettings
from cluster.folders.evaluation import GENERATION, PAGE, PREDICTIONS, SCORES, EvaluationFolder
from cluster.runtime.pool import Pool
from cluster.stages.job import Data, Job
from cluster.stages.prepare import write_manifest
from data_pipeline.core.example import Row
from data_pipeline.core.hashing import digest
from data_pipeline.core.settings import FILE_KEYS, PAGES
from data_pipeline.core.shards import Indices, Mapper, Shards, sample_positions
from data_pipeline.core.storage import Location
from data_pipeline.prepare.splitting import UNMARKED, Marks
from trainers.contract.family import Family
from trainers.contract.protocols import Evaluated, Retrieval, optional
from trainers.training.batches import longest_first
from trainers.training.job import MODEL, ROUNDS, TRAINED

MOST_SHARDS = 1024
IDS_AT_ONCE = 1 << 14


def evaluate(job: Job, data: Data) -> None:
    for evaluation in evaluations_of(job, data.family):
        if evaluation.is_generated():
            continue
        keep_earlier(job, evaluation)
        split, folder, workers = data.examples[evaluation.split], evaluation.folder, job.workers
        if job.is_new_data:
            write_manifest(job, data, [evaluation.split], folder)
            if data.family.cites_pages:
                (folder / PAGES).upload(data.family.corpus.file.fetch())
        pool, device = workers.pool(f"Generating {folder.name}", for_model=True), workers.placement().device
        if job.recipe.model.is_served():
            pool, device = Pool(workers.session, job.screen, f"Requesting {folder.name}").here, "cpu"
        evaluation.generate(split.files, job.recipe.data.seed, device, pool, job.screen.say, split.marks())


def evaluations_of(job: Job, family: Family) -> list["Evaluation"]:
    """For each split, each way in which the family is scored, by the model of each round."""
    if job.until != "evaluate":
        return []
    run, settings, task = job.folder, job.recipe.eval, job.recipe.eval.task_name()
    names, data_key = _new_folders(job) if job.is_new_data else ({split: split for split in settings.splits}, None)
    # A task other than that of the run's first launch has folders of its own, so that both are kept.
    suffix = "" if task == run.record()["task"] else f"-{task.replace('_', '-')}"
    models = {f"-{name}": model for name, model in earlier_models(run.root, family).items()} | {"": run.model}
    evaluations = (
        Evaluation(
            run.root / "eval" / (name + suffix + way + which),
            family,
            dataclasses.replace(settings, **changes),
            model,
            split,
            {"model": (model / TRAINED).read_json()["digest"], "data": data_key},
        )
        for split, name in names.items()
        for way, changes in optional(family, Evaluated).evaluations(settings).items()
        for which, model in models.items()
    )
    return [evaluation.beside_a_larger() if job.trained_with else evaluation for evaluation in evaluations]


def _new_folders(job: Job) -> tuple[dict[str, str], str]:
    """The folder of each split of new data, and the key of that data."""
    data = job.recipe.data
    # Where the rows come from is no part of the name, so that every run has the same one for them.
    origin = dict.fromkeys(["path", "revision", "valid_revision", "test_revision", *FILE_KEYS])
    key = digest(job.input_hashes, dataclasses.asdict(data) | origin | {"leakage": data.leakage == "drop"})
    stem = re.sub(r"[^\w-]+", "-", str(data.path).rpartition("/")[2].partition(".")[0])[:60]
    return {split: f"{stem}-{key[:8]}" + f"-{split}" * (split != "test") for split in job.recipe.eval.splits}, key


def earlier_models(run: Location, family: Family) -> dict[str, Location]:
    """Of each round but the last, by its name."""
    models = {phase.name: run / ROUNDS / phase.name / MODEL for phase in family.phases()}
    return {name: model for name, model in models.items() if (model / TRAINED).exists()}


def page_of(job: Job, evaluation: "Evaluation") -> Location:
    """The run's own page is about `test`, or its first split while it has no scores for that."""
    name, splits = evaluation.folder.name, job.recipe.eval.splits
    stands_in = name == splits[0] and "test" not in [*job.folder.evaluations(), *splits]
    return (job.folder.root if name == "test" or stands_in else evaluation.folder) / PAGE


def keep_earlier(job: Job, evaluation: "Evaluation") -> None:
    """Call it before an evaluation's files are replaced."""
    if kept := evaluation.stored.keep_earlier(page_of(job, evaluation)):
        job.screen.say(f"What eval/{evaluation.folder.name} held is kept in eval/{kept.name}.")


def generation_batches(lengths: Indices, positions: Indices, settings: EvalSettings) -> list[list[int]]:
    """Longest sources first, so that little is padded and lack of memory shows at once."""
    order, batches, start = longest_first(positions, lengths).tolist(), [], 0
    while start < len(order):
        fitting = settings.batch_tokens // (
            (int(lengths[order[start]]) + settings.max_new_tokens) * settings.beams
        )
        size = max(1, min(settings.batch_size, fitting))
        batches.append(order[start : start + size])
        start += size
    return batches


def first_folder(family: Family, settings: EvalSettings, split: str) -> str:
    """Under `eval/`, that of the first way in which the split is scored."""
    return split + next(iter(optional(family, Evaluated).evaluations(settings)))


def _marks_of(examples: Shards, positions: Indices, marks: Marks) -> Iterator[Row]:
    """For each example, the columns that `prepare` has for its row."""
    for start in range(0, len(positions), IDS_AT_ONCE):
        for row in examples.rows(positions[start : start + IDS_AT_ONCE], ["id"]):
            yield {column: values.get(row["id"], UNMARKED[column]) for column, values in marks.items()}


class _ShardPredictor:
    def __init__(
        self, family: Family, model: Location, files: list[Location], device: str, settings: EvalSettings
    ) -> None:
        from trainers.training.predictor import Predictor

        self.predictor = Predictor(family, model, device, settings.precision, settings)
        self.examples = Shards(files)

    def __call__(self, task: tuple[list[list[int]], Location]) -> None:
        batches, part = task
        part.write_json_lines(
            {"position": position, "lines": lines}
            for batch in batches
            for position, lines in zip(batch, self.predictor.predict(self.examples.rows(batch)), strict=True)
        )


class Evaluation:
    """A model's predictions for one split, in a folder under `eval/` that also gets their scores."""

    def __init__(
        self, folder: Location, family: Family, settings: EvalSettings, model: Location, split: str, subject: Any
    ) -> None:
        """`subject` identifies the model and the data."""
        self.folder, self.family, self.settings, self.model, self.split = folder, family, settings, model, split
        self.predictions, self.scores = folder / PREDICTIONS, folder / SCORES
        self.name, self._subject = folder.name, subject
        self.stored = EvaluationFolder(folder, settings, split, subject)

    def beside_a_larger(self) -> "Evaluation":
        """A quick look at a few rows gets a folder of its own, so that the split's still means the split."""
        if not self.stored.holds_more_rows():
            return self
        folder = self.folder.parent / f"{self.name}-limit-{self.settings.limit}"
        sample = Evaluation(folder, self.family, self.settings, self.model, self.split, self._subject)
        sample.name = self.name
        return sample

    def is_generated(self) -> bool:
        return self.stored.with_predictions() is not None

    def generate(
        self,
        files: list[Location],
        seed: int,
        device: str,
        pool: Mapper,
        tell: Callable[[str], None],
        marks: Marks | None = None,
    ) -> None:
        family, model, examples = self.family, self.model, Shards(files)
        positions = sample_positions(len(examples), self.settings.limit, seed)
        if cost := optional(family, Evaluated).estimate(
            model, (row for n in positions for row in examples.rows([n])), self.settings
        ):
            tell(cost)
        batches = generation_batches(examples.numbers("source_tokens"), positions, self.settings)
        # Shards follow from the data and the settings alone, so any number of actors can finish another's work.
        size = math.ceil(len(batches) / MOST_SHARDS)
        key = digest(self._subject, self.stored.wanted[GENERATION], files[0].parent.parent.name)
        parts = self.folder / "parts" / key
        tasks = [
            (batches[start : start + size], parts / f"{start:06d}.jsonl") for start in range(0, len(batches), size)
        ]
        optional(family, Retrieval).build_index(model, device, pool)
        make_worker = functools.partial(_ShardPredictor, family, model, files, device, self.settings)
        pool(make_worker, [task for task in tasks if not task[1].exists()])
        self._join([part for _, part in tasks], positions, _marks_of(examples, positions, marks or {}))
        self.stored.mark()
        parts.parent.remove()

    def _join(self, parts: Sequence[Location], positions: Indices, marks: Iterable[Row]) -> None:
        """Into the order of the data, through a file, so that no text stays in memory."""
        with tempfile.TemporaryFile() as spool:
            places = []
            for row in (row for part in parts for row in part.read_json_lines()):
                places.append((row["position"], spool.tell()))
                spool.write(json.dumps(row["lines"]).encode() + b"\n")
            places.sort()
            if [position for position, _ in places] != positions.tolist():
                raise RuntimeError(f"{parts[0].parent} does not hold each example once. Remove it and run again.")

            def lines_at(offset: int) -> Any:
                spool.seek(offset)
                return json.loads(spool.readline())

            self.stored.clear()
            self.predictions.write_json_lines(
                line | mark for (_, offset), mark in zip(places, marks, strict=True) for line in lines_at(offset)
            )
