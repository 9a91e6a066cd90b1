"""A recipe's data, prepared in this process."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from cluster.prepare import prepare_tokenizer
from cluster.recipes import family_of
from cluster.settings import Recipe
from data_pipeline.corpus import prepare_corpus
from data_pipeline.encoding import prepare_examples
from data_pipeline.records import open_inputs, prepare_records
from data_pipeline.shards import Shards, map_in_process, write_shard
from data_pipeline.storage import Location
from trainers.job import TrainingJob


def training_job(recipe: Recipe, folder: Location, split: str = "train") -> TrainingJob:
    """It trains and validates on that split."""
    family = family_of(recipe)
    inputs = open_inputs(recipe.data, family.fields, family.reader())
    records = prepare_records(inputs, recipe.data, family.fields, folder)
    if family.cites_pages:
        family.corpus, _ = prepare_corpus(records, recipe.data, folder)
    tokenizer = prepare_tokenizer(family, records, folder)
    files = prepare_examples(records, [split], family, tokenizer, folder, map_in_process)[split].files
    return TrainingJob(family, recipe.train, recipe.seed, tokenizer, files, files, folder / "run", valid_limit=1)


def cut_to(job: TrainingJob, positions: Iterable[int]) -> TrainingJob:
    examples = Shards(job.train)
    files: Sequence[Location] = [job.output.parent / "sample.arrow"]
    write_shard(files[0], pa.RecordBatch.from_pylist(examples.rows(positions), examples.schema))
    return replace(job, train=list(files), valid=list(files))
