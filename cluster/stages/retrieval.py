"""The retrieve stage: a pool asks a retriever run for each record's pages, and they become a column."""

import dataclasses
import functools
from collections.abc import Sequence

import pyarrow as pa

from data_pipeline.core.example import Example, Record
from data_pipeline.core.hashing import digest
from data_pipeline.core.shards import Mapper, read_shard, write_shard
from data_pipeline.core.storage import Location
from data_pipeline.prepare.records import Records
from trainers.contract.family import Family
from trainers.contract.protocols import TRAINING_PAGES_ONLY, Retrieval, optional
from trainers.training.job import TRAINED

THEOREMS_AT_ONCE = 64


class Searcher:
    """A retriever, loaded. Its family must have been through `build_index`."""

    def __init__(self, retriever: Family, model: Location, device: str) -> None:
        from trainers.training.predictor import Predictor

        self.predictor = Predictor(retriever, model, device, "fp32", retriever.Decoding())

    def titles(self, records: list[Record], for_training: bool = False) -> list[list[str]]:
        # The retriever is shown no proof, and nothing that was taken from one.
        hidden: Record = {"target": "", "references": [], "reference_texts": None}
        blind = [record | hidden for record in records]
        examples = self.predictor.family.make_examples(blind, self.predictor.tokenizer)
        rows = [made.row() | {TRAINING_PAGES_ONLY: for_training} for made in examples if isinstance(made, Example)]
        order = sorted(range(len(records)), key=lambda number: rows[number]["source_tokens"])
        found: dict[int, str] = {}
        for start in range(0, len(order), THEOREMS_AT_ONCE):
            batch = order[start : start + THEOREMS_AT_ONCE]
            found.update(zip(batch, self.predictor.generate([rows[number] for number in batch]), strict=True))
        return [found[number].splitlines() for number in range(len(records))]

    def __call__(self, task: tuple[Location, Location, bool]) -> None:
        source, target, for_training = task
        records = read_shard(source)
        column = pa.array(self.titles(records.to_pylist(), for_training), pa.large_list(pa.large_string()))
        write_shard(target, records.append_column("retrieved", column))


def retrieve(
    records: Records,
    splits: Sequence[str],
    retriever: Family,
    model: Location,
    cache: Location,
    device: str,
    pool: Mapper,
) -> Records:
    """The cached records, with `retrieved`. Training rows are given training pages only."""
    weights = (model / TRAINED).read_json()["digest"]
    key = digest(records.folder.name, retriever.example_key(), dataclasses.asdict(retriever.settings), weights)
    retrieved = dataclasses.replace(records, folder=cache / "retrieved" / key)
    tasks = [
        (source, target, split == "train")
        for split in splits
        for source, target in zip(records.files(split), retrieved.files(split), strict=True)
        if not target.exists()
    ]
    # Also when all is cached: the run folder keeps the index, for `generate`.
    optional(retriever, Retrieval).build_index(model, device, pool)
    pool(functools.partial(Searcher, retriever, model, device), tasks)
    return retrieved
