"""The evaluate stage: a pool generates shard by shard, and the predictions are scored."""

import functools
import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from cluster.config.settings import EvalSettings
from cluster.folders.evaluation import GENERATION, PAGE, PREDICTIONS, SCORES, EvaluationFolder
from data_pipeline.core.example import Row
from data_pipeline.core.hashing import digest
from data_pipeline.core.shards import Indices, Mapper, Shards, sample_positions
from data_pipeline.core.storage import Location
from data_pipeline.prepare.settling import UNMARKED, Marks
from evaluators.metrics.options import Options
from evaluators.reports.page import write_page
from evaluators.scoring.documents import Document, measure
from evaluators.scoring.inputs import MAX_STRATA
from trainers.contract.family import Family
from trainers.training.batches import longest_first

MOST_SHARDS = 1024
IDS_AT_ONCE = 1 << 14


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
    return split + next(iter(family.evaluations(settings)))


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
    """A model's predictions for one split, and their scores, in a folder under `eval/`."""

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

    def is_scored(self) -> bool:
        return self.stored.is_scored()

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
        if cost := family.estimate(model, (row for n in positions for row in examples.rows([n])), self.settings):
            tell(cost)
        batches = generation_batches(examples.numbers("source_tokens"), positions, self.settings)
        # Shards follow from the data and the settings alone, so any number of actors can finish another's work.
        size = math.ceil(len(batches) / MOST_SHARDS)
        key = digest(self._subject, self.stored.wanted[GENERATION], files[0].parent.parent.name)
        parts = self.folder / "parts" / key
        tasks = [
            (batches[start : start + size], parts / f"{start:06d}.jsonl") for start in range(0, len(batches), size)
        ]
        family.before_generating(model, device, pool)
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

    def _strata(self, columns: Sequence[str]) -> tuple[list[str], list[str]]:
        """Those that fit the limit, and a note on each of the others: generation must not be lost to it."""
        kept, notes, room = [], [], MAX_STRATA
        for column in columns:
            if (count := len({str(line[column]).strip() for line in self.predictions.json_lines()})) <= room:
                kept.append(column)
                room -= count
            else:
                notes.append(
                    f"There are no scores by {column}: its {count:,} values pass the limit of {MAX_STRATA}."
                )
        return kept, notes

    def options(self) -> tuple[Options, list[str]]:
        """How the predictions are scored, and notes on them."""
        settings = self.settings
        scoring = self.family.scoring(settings)
        by, notes = self._strata(scoring.by)
        options = Options(
            metrics=settings.scored(scoring),
            linked_by=scoring.group,
            by=by or None,
            tokenizer=settings.tokenizer,
            corpus=settings.corpus,
            theory=settings.theory,
            split=self.folder.name,
        )
        return options, notes

    def score(self, mapper: Mapper, page: Location) -> Document:
        """Write the scores, as `proofmill score` would give them, and a report page."""
        self.stored.take_predictions()
        run, (options, notes) = self.folder.parent.parent, self.options()
        measured = measure([(run.name, run)], options, mapper, for_report=True)
        measured.notes += notes
        scores = measured.scores()
        for file in (self.scores, self.folder / PAGE):
            file.remove()
        write_page(page, measured, scores)
        self.stored.mark()
        self.scores.write_json(scores)
        return scores
