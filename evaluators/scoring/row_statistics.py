"""From texts to the matrix of sufficient statistics, a shard of rows at a time."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from data_pipeline.core.errors import InputError, some_of
from data_pipeline.core.shards import Mapper
from data_pipeline.readers.pages import Pages
from evaluators.metrics.base import Batch, Metric, Statistics, chances_of_best
from evaluators.metrics.specs import plain
from evaluators.metrics.tokens import Vocabulary
from evaluators.scoring.inputs import Rows, System
from evaluators.scoring.reading.texts import NoAnswer, Texts

if TYPE_CHECKING:
    from evaluators.checkers.theories import TheorySource

SHARD_CHARACTERS = 1 << 20
SHARD_ROWS = 4096
# A token's code is a character, so a vocabulary must be started again well before it has 1,114,112 of them.
VOCABULARY_WORDS = 200_000


class Resources(NamedTuple):
    """What some metrics need beside the rows."""

    corpus: Pages | None = None
    wordnet: str | None = None
    theory: "TheorySource | None" = None


@dataclass
class _Shard:
    ids: list[str]
    references: list[Texts]
    predictions: list[list[Texts]]
    systems: list[str]
    columns: dict[str, list[Any]]
    """The values of one system after another."""


class _ShardScorer:
    def __init__(self, metrics: Mapping[str, Metric], tokenizer: str, resources: Resources) -> None:
        self.metrics, self.resources = metrics, resources
        self.vocabulary = Vocabulary(tokenizer)

    def __call__(self, shard: _Shard) -> Statistics:
        if max(len(self.vocabulary), len(self.vocabulary.tokens)) > VOCABULARY_WORDS:
            self.vocabulary = Vocabulary(self.vocabulary.tokenizer)
        candidates = [texts for system in shard.predictions for texts in system]
        sizes = np.array(list(map(len, candidates)))
        systems, rows = len(shard.predictions), len(shard.references)
        owners = np.repeat(np.arange(systems * rows), sizes).tolist()
        predictions = [text for texts in candidates for text in texts]
        unanswered = np.array([isinstance(text, NoAnswer) for text in predictions])
        batch = Batch(
            predictions=predictions,
            rows=[owner % rows for owner in owners],
            columns={name: [held[owner] for owner in owners] for name, held in shard.columns.items()},
            references=shard.references,
            vocabulary=self.vocabulary,
            unanswered=unanswered,
            place=lambda at: f"{shard.systems[owners[at] // rows]}, id {shard.ids[owners[at] % rows]}",
            **self.resources._asdict(),
        )
        found, firsts = {}, np.cumsum(sizes) - sizes
        for name, metric in self.metrics.items():
            statistics = batch.once(metric.statistics)
            if unanswered.any() and metric.rewards_the_text:
                # An empty text would match an empty reference, or one that cites nothing.
                statistics = statistics.copy()
                statistics[unanswered, 0] = 0
            if metric.k:
                chances = chances_of_best(metric.merits(statistics), sizes, metric.k)
                # The chances add up to 1 only within rounding, which would put a perfect score over 100.
                statistics = np.add.reduceat(statistics * chances[:, None], firsts).round(10)
            found[name] = (statistics if metric.k else statistics[firsts]).reshape(systems, rows, -1)
        return found


def _shards(rows: Rows, systems: Sequence[System], columns: Sequence[str], used: slice) -> Iterator[_Shard]:
    """`used` says which of a row's predictions are scored."""
    start = characters = 0
    for end, references in enumerate(rows.references, start=1):
        # Each prediction meets each reference.
        written = [text for system in systems for text in system.predictions[end - 1][used]]
        characters += sum(map(len, written)) * len(references) + sum(map(len, references))
        if characters >= SHARD_CHARACTERS or end - start == SHARD_ROWS or end == len(rows.ids):
            part = slice(start, end)
            predictions = [[texts[used] for texts in system.predictions[part]] for system in systems]
            held = {
                name: [value for system in systems for value in system.columns[name][part]] for name in columns
            }
            yield _Shard(rows.ids[part], rows.references[part], predictions, [one.name for one in systems], held)
            start, characters = end, 0


def _are_rankings(texts: Texts) -> bool:
    return any("\n" in text.strip() for text in texts)


def _as_rankings(system: System) -> System:
    found = [texts if _are_rankings(texts) else ("\n".join(texts),) for texts in system.predictions]
    return replace(system, predictions=found)


def _require_k(name: str, metric: Metric, rows: Rows, systems: Sequence[System]) -> None:
    k = metric.k or 1
    for system in systems:
        if metric.ranks and k > 1 and not any(map(_are_rankings, system.predictions)):
            raise InputError(
                f"{name} needs {k} rankings in each row, with a title on each line. "
                f"In {system.name} a row's list is one ranking, which {plain(name)} scores."
            )
        if short := [key for key, texts in zip(rows.ids, system.predictions, strict=True) if len(texts) < k]:
            raise InputError(
                f"{name} needs {k} predictions in each row. {system.name} has fewer in {len(short):,} rows, "
                f"with the ids {some_of(short, 10)}."
            )


def row_statistics(
    rows: Rows,
    systems: Sequence[System],
    metrics: Mapping[str, Metric],
    tokenizer: str,
    resources: Resources,
    mapper: Mapper,
) -> Statistics:
    rankings: dict[str, Metric] = {}
    others: dict[str, Metric] = {}
    for name, metric in metrics.items():
        _require_k(name, metric, rows, systems)
        (rankings if metric.ranks and (metric.k or 1) == 1 else others)[name] = metric
    found: Statistics = {}
    for some in filter(None, (rankings, others)):
        columns = [column for metric in some.values() for column in (*metric.columns, *metric.cells)]
        used = slice(None if any(metric.k for metric in some.values()) else 1)
        shards = list(
            _shards(rows, list(map(_as_rankings, systems)) if some is rankings else systems, columns, used)
        )
        parts = mapper(functools.partial(_ShardScorer, some, tokenizer, resources), shards)
        found |= {name: np.concatenate([part.pop(name) for part in parts], axis=1) for name in some}
    return {name: found[name] for name in metrics}
