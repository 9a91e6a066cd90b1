"""A recipe's training job, prepared and run with no Ray."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from cluster.config.recipes import family_of
from cluster.config.settings import Recipe
from cluster.stages.prepare import prepare_tokenizer
from data_pipeline.core.example import Row
from data_pipeline.core.settings import SPLITS
from data_pipeline.core.shards import Shards, map_in_process, write_shard
from data_pipeline.core.storage import Location
from data_pipeline.prepare.corpus import prepare_corpus
from data_pipeline.prepare.examples import PreparedSplit, prepare_examples
from data_pipeline.prepare.inputs import open_inputs
from data_pipeline.prepare.records import Records, prepare_records
from trainers.contract.family import Family
from trainers.training.group import Group, joined
from trainers.training.history import read_history
from trainers.training.job import TrainingJob


def prepare(
    recipe: Recipe, cache: Location, family: Family | None = None, splits: Sequence[str] = SPLITS
) -> tuple[Records, Location, dict[str, PreparedSplit]]:
    """The records, the tokenizer and the examples."""
    family = family or family_of(recipe)
    inputs, family.cache = open_inputs(recipe.data, family.fields, family.reader()), cache
    records = prepare_records(inputs, recipe.data, family.fields, cache)
    if family.cites_pages:
        family.corpus, _ = prepare_corpus(records, recipe.data, cache)
    tokenizer = prepare_tokenizer(family, records, cache)
    return records, tokenizer, prepare_examples(records, splits, family, tokenizer, cache, map_in_process)


def training_job(recipe: Recipe, output: Location, split: str | None = None) -> TrainingJob:
    """With `split`, it trains on that one, and validates on one row of it."""
    family = family_of(recipe)
    _, tokenizer, prepared = prepare(recipe, output.parent / "cache", family, [split] if split else SPLITS)
    train, valid, test = (prepared[split or name].files for name in SPLITS)
    limit = 1 if split else None
    return TrainingJob(family, recipe.train, recipe.seed, tokenizer, train, valid, output, limit, test=test)


def cut_to(job: TrainingJob, positions: Iterable[int]) -> TrainingJob:
    examples = Shards(job.train)
    files: Sequence[Location] = [job.output.parent / "sample.arrow"]
    write_shard(files[0], pa.RecordBatch.from_pylist(examples.rows(positions), examples.schema))
    return replace(job, train=list(files), valid=list(files))


def with_layout(job: TrainingJob, **changes: Any) -> TrainingJob:
    return replace(job, settings=replace(job.settings, **changes))


def run(job: TrainingJob, group: Group, stop_at: int | None = None) -> list[Row]:
    """The history, once training has ended or has been stopped at a step."""
    from trainers.training.loop import train

    train(job, group, lambda event: event["event"] == "step" and event["line"]["step"] == stop_at)
    return read_history(job.output)


def step_seconds(history: Sequence[Row]) -> float:
    """The median, after the first."""
    return float(statistics.median(line["tokens"] / line["tokens_per_second"] for line in history[1:]))


def _worker(rank: int, size: int, folder: Path, tasks: Sequence[Callable[..., Any]]) -> None:
    torch.set_num_threads(1)
    with joined(torch.device("cpu"), rank, size, share=lambda _: f"{folder}/store") as group:
        for task in tasks:
            task(group=group)


def on_workers(size: int, folder: Path, tasks: Sequence[Callable[..., Any]]) -> None:
    """Call each task with `group=` in each of `size` new processes."""
    torch.multiprocessing.spawn(_worker, (size, folder, tasks), nprocs=size)
