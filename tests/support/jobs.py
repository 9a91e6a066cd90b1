"""Training jobs made through the real stage functions, in this process."""

import dataclasses
import json
from pathlib import Path

import torch
import torch.multiprocessing

from cluster.console import Screen
from cluster.job import Job
from cluster.paths import with_absolute_paths
from cluster.prepare import prepare_tokenizer
from cluster.recipes import built_in_recipes, experiment_in, family_of, load_recipe, recipe_layers
from cluster.workers import InProcess
from data_pipeline.corpus import prepare_corpus
from data_pipeline.encoding import prepare_examples
from data_pipeline.records import open_inputs, prepare_records
from data_pipeline.settings import SPLITS
from data_pipeline.shards import map_in_process
from data_pipeline.storage import Location
from trainers.group import joined
from trainers.history import read_history
from trainers.job import TrainingJob

SMALL = ["data.synthetic_rows=70", "train.batch_size=8", "train.max_steps=20", "train.warmup_steps=3"]
TWO_PHASE = str(Path(__file__).with_name("two_phase.yaml"))
SINGLE_RUNS = [name for name in built_in_recipes() if not experiment_in(recipe_layers(name))]
TRANSLATION = [name for name in SINGLE_RUNS if any(word in name for word in ("corpus/", "nmt", "xlm"))]


def write_jsonl(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)


def prepare(recipe, cache, family=None):
    family = family or family_of(recipe)
    inputs, family.cache = open_inputs(recipe.data, family.fields, family.reader()), cache
    records = prepare_records(inputs, recipe.data, family.fields, cache)
    if family.cites_pages:
        family.corpus, _ = prepare_corpus(records, recipe.data, cache)
    tokenizer = prepare_tokenizer(family, records, cache)
    return records, tokenizer, prepare_examples(records, SPLITS, family, tokenizer, cache, map_in_process)


def make_job(output, *overrides, recipe="demo/grounded", base=SMALL):
    recipe = load_recipe(recipe, [*base, *overrides])
    family = family_of(recipe)
    _, tokenizer, prepared = prepare(recipe, Location.of(output.parent / "cache"), family)
    files = prepared["train"].files, prepared["valid"].files
    return TrainingJob(family, recipe.train, recipe.seed, tokenizer, *files, Location.of(output))


def run_here(recipe, output, group, *overrides, until="evaluate"):
    """A whole job, with no Ray."""
    recipe = with_absolute_paths(load_recipe(recipe, [f"output={output}", "wandb.mode=disabled", *overrides]))
    with Screen() as screen:
        return Job(recipe, screen, InProcess(group)).run(until)


def with_layout(job, **changes):
    return dataclasses.replace(job, settings=dataclasses.replace(job.settings, **changes))


def run(job, group, stop_at=None):
    """The history, once training has ended or has been stopped at a step."""
    from trainers.loop import train

    train(job, group, lambda event: event["event"] == "step" and event["line"]["step"] == stop_at)
    return read_history(job.output)


def column(history, key):
    values = [line[key] for line in history if key in line]
    assert values, f"no line has {key!r}"  # or two runs would agree on a misspelt key
    return values


def _worker(rank, size, folder, tasks):
    torch.set_num_threads(1)
    with joined(torch.device("cpu"), rank, size, share=lambda _: f"{folder}/store") as group:
        for task in tasks:
            task(group=group)


def on_workers(size, folder, tasks):
    """Call each task with `group=` in each of `size` new processes, with no Ray."""
    torch.multiprocessing.spawn(_worker, (size, folder, tasks), nprocs=size)
