"""From texts to the matrix of sufficient statistics, a shard of rows at a time."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from data_pipeline.core.errors import InputError, some_of
from data_pipeline.core.shards import Mapper
from data_pipeline.readers.pages import Pages
from evaluators.checkers.theories import TheorySource
from evaluators.metrics import METRICS
from evaluators.metrics.base import Batch, Matrix, chances_of_best
from evaluators.metrics.options import plain
from evaluators.metrics.tokens import Vocabulary
from evaluators.scoring.inputs import Rows, System
from evaluators.scoring.texts import NoAnswer, Texts

SHARD_CHARACTERS = 1 << 20
SHARD_ROWS = 4096
# A token's code is a character, so a vocabulary must be started again well before it has 1,114,112 of them.
VOCABULARY_WORDS = 200_000

Statistics = dict[str, Matrix]
"""For each metric, an array of systems x rows x statistics."""


class Resources(NamedTuple):
    """What some metrics need beside the rows."""

    corpus: Pages | None = None
    wordnet: str | None = None
    theory: TheorySource | None = None


@dataclass
class _Shard:
    references: list[Texts]
    predictions: list[list[Texts]]
    columns: dict[str, list[Any]]
    """The values of one system after another."""


class _ShardScorer:
    def __init__(self, metrics: Sequence[str], tokenizer: str, resources: Resources) -> None:
        self.metrics, self.resources = metrics, resources
        self.vocabulary = Vocabulary(tokenizer)

    def __call__(self, shard: _Shard) -> Statistics:
        if max(len(self.vocabulary), len(self.vocabulary.tokens)) > VOCABULARY_WORDS:
            self.vocabulary = Vocabulary(self.vocabulary.tokenizer)
        candidates = [texts for system in shard.predictions for texts in system]
        sizes = np.array(list(map(len, candidates)))
        systems, rows = len(shard.predictions), len(shard.references)
        batch = Batch(
            predictions=[text for texts in candidates for text in texts],
            rows=np.repeat(np.tile(np.arange(rows), systems), sizes).tolist(),
            columns={
                name: np.repeat(np.array(held, object), sizes).tolist() for name, held in shard.columns.items()
            },
            references=shard.references,
            vocabulary=self.vocabulary,
            **self.resources._asdict(),
        )
        found, firsts = {}, np.cumsum(sizes) - sizes
        unanswered = np.array([isinstance(text, NoAnswer) for text in batch.predictions])
        for name in self.metrics:
            metric = METRICS[name]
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
            yield _Shard(rows.references[part], predictions, held)
            start, characters = end, 0


def _are_rankings(texts: Texts) -> bool:
    return any("\n" in text.strip() for text in texts)


def _as_rankings(system: System) -> System:
    found = [texts if _are_rankings(texts) else ("\n".join(texts),) for texts in system.predictions]
    return replace(system, predictions=found)


def _require_k(name: str, rows: Rows, systems: Sequence[System]) -> None:
    k = METRICS[name].k or 1
    for system in systems:
        if METRICS[name].ranks and k > 1 and not any(map(_are_rankings, system.predictions)):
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
    metrics: Sequence[str],
    tokenizer: str,
    resources: Resources,
    mapper: Mapper,
) -> Statistics:
    for name in metrics:
        _require_k(name, rows, systems)
    ranking = [name for name in metrics if METRICS[name].ranks and (METRICS[name].k or 1) == 1]
    found: Statistics = {}
    for names in filter(None, (ranking, [name for name in metrics if name not in ranking])):
        columns = [column for name in names for column in METRICS[name].columns]
        used = slice(None if any(METRICS[name].k for name in names) else 1)
        scored = list(map(_as_rankings, systems)) if names is ranking else systems
        shards = list(_shards(rows, scored, columns, used))
        parts = mapper(functools.partial(_ShardScorer, names, tokenizer, resources), shards)
        found |= {name: np.concatenate([part.pop(name) for part in parts], axis=1) for name in names}
    return {name: found[name] for name in metrics}
