"""A recipe's training job, prepared and run with no Ray."""

import multiprocessing
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from cluster.config.settings import ClusterSettings, Recipe, RetrieverChoice
from cluster.runtime.workers import open_workers
from cluster.stages import train as stage
from cluster.stages.job import Data, Job
from cluster.stages.prepare import prepare_tokenizer, read_records, with_examples
from data_pipeline.core.settings import SPLITS
from data_pipeline.core.shards import Shards, write_shard
from data_pipeline.core.storage import Location
from trainers.training.group import Group, joined
from trainers.training.history import HistoryLine, read_history
from trainers.training.job import TrainingJob


def prepared(recipe: Recipe, output: Location, splits: Sequence[str] = SPLITS) -> tuple[Job, Data]:
    """By the prepare stage, on one core and with no retriever, into `cache` beside `output`."""
    cluster = ClusterSettings(workers=1, cpus_per_worker=1, cache=str(cache := output.parent / "cache"))
    recipe = replace(recipe, output=str(output), cluster=cluster, retriever=RetrieverChoice())
    with open_workers(recipe) as workers:
        data = read_records(job := Job(recipe, workers, "train", None))
        data = replace(data, tokenizer=prepare_tokenizer(data.family, data.records, cache))
        return job, with_examples(job, data, splits)


def training_job(recipe: Recipe, output: Location, split: str | None = None) -> TrainingJob:
    """With `split`, it trains on that one, and validates on one row of it."""
    job, data = prepared(recipe, output, [split] if split else SPLITS)
    data = replace(data, examples={name: data.examples[split or name] for name in SPLITS})
    return replace(stage.training_job(job, data), valid_limit=1 if split else None, init_from=None)


def cut_to(job: TrainingJob, positions: Iterable[int]) -> TrainingJob:
    examples = Shards(job.train)
    files: Sequence[Location] = [job.output.parent / "sample.arrow"]
    write_shard(files[0], pa.RecordBatch.from_pylist(examples.rows(positions), examples.schema))
    return replace(job, train=list(files), valid=list(files))


def with_layout(job: TrainingJob, **changes: Any) -> TrainingJob:
    return replace(job, settings=replace(job.settings, **changes))


def run(job: TrainingJob, group: Group, stop_at: int | None = None) -> list[HistoryLine]:
    """The history, once training has ended or has been stopped at a step."""
    from trainers.training.loop import train

    train(job, group, lambda event: event["event"] == "step" and event["line"]["step"] == stop_at)
    return read_history(job.output)


def step_seconds(history: Sequence[HistoryLine]) -> float:
    """The median, after the first."""
    return float(statistics.median(line["tokens"] / line["tokens_per_second"] for line in history[1:]))


def _worker(rank: int, size: int, folder: Path, tasks: Sequence[Callable[..., Any]]) -> None:
    torch.set_num_threads(1)
    with joined(torch.device("cpu"), rank, size, share=lambda _: f"{folder}/store") as group:
        for task in tasks:
            task(group=group)


def on_workers(size: int, folder: Path, tasks: Sequence[Callable[..., Any]]) -> None:
    """Call each task with `group=` in each of `size` new processes."""
    # The server imports the libraries once for all calls, which saves each process several seconds.
    multiprocessing.set_forkserver_preload(["trainers.training.loop", "transformers.modeling_utils", __name__])
    torch.multiprocessing.start_processes(_worker, (size, folder, tasks), size, start_method="forkserver")
