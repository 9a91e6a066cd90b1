"""The second half of `prepare`: a family turns shards of records into shards of examples."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from data_pipeline.core.errors import InputError
from data_pipeline.core.example import LOST, Dropped, Example, Record
from data_pipeline.core.hashing import digest
from data_pipeline.core.shards import Mapper, Shards, example_schema, read_shard, receipt_of, write_shard
from data_pipeline.core.storage import Location
from data_pipeline.prepare.manifest import Manifest, SplitReport
from data_pipeline.prepare.records import MANIFEST, Records
from data_pipeline.prepare.splitting import Marks
from data_pipeline.tokenization.tokenizer import Tokenizer


class ExampleMaker(Protocol):
    """The part of a family that `prepare` uses."""

    def example_key(self) -> str: ...

    def example_columns(self) -> Mapping[str, pa.DataType]: ...

    def make_examples(self, records: list[Record], tokenizer: Tokenizer) -> Iterable[Example | Dropped]: ...


@dataclass(frozen=True)
class PreparedSplit:
    files: list[Location]
    summary: SplitReport
    dropped: list[dict[str, str]]
    marks: Callable[[], Marks]


class _ShardEncoder:
    def __init__(self, maker: ExampleMaker, tokenizer: Location) -> None:
        self.maker = maker
        self.tokenizer = Tokenizer(tokenizer.fetch())
        self.schema = example_schema(maker.example_columns())

    def __call__(self, task: tuple[str, Location, Location]) -> None:
        split, file, shard = task
        records = [record | {"split": split} for record in read_shard(file).to_pylist()]
        made = list(self.maker.make_examples(records, self.tokenizer))
        examples = [item for item in made if isinstance(item, Example)]
        write_shard(shard, pa.RecordBatch.from_pylist([example.row() for example in examples], self.schema))
        notes = Counter(note for example in examples for note in set(example.notes))
        dropped = [item for item in made if isinstance(item, Dropped)]
        listed = [{"id": item.id, "reason": item.reason} for item in dropped if item.listed]
        unlisted = Counter(item.reason for item in dropped if not item.listed)
        receipt_of(shard).write_json({"notes": notes, "dropped": listed, "unlisted": unlisted})


def prepare_examples(
    records: Records,
    splits: Sequence[str],
    maker: ExampleMaker,
    tokenizer: Location,
    cache: Location,
    mapper: Mapper,
) -> dict[str, PreparedSplit]:
    """The cached examples of each split. Only shards that are missing are made."""
    key = digest(records.folder.name, maker.example_key(), Tokenizer.digest(tokenizer))
    folders = {split: cache / "examples" / key / split for split in splits}
    shards = {split: [folders[split] / file.name for file in records.files(split)] for split in splits}
    tasks = [
        (split, source, shard)
        for split in splits
        for source, shard in zip(records.files(split), shards[split], strict=True)
        if not (receipt_of(shard).exists() and shard.exists())
    ]
    mapper(functools.partial(_ShardEncoder, maker, tokenizer), tasks)
    prepared = {}
    for split in splits:
        marker = folders[split] / MANIFEST
        if not marker.exists():
            marker.write_json(_summarise(split, shards[split]))
        summary = marker.read_json()
        dropped = summary.pop("dropped")
        prepared[split] = PreparedSplit(shards[split], summary, dropped, functools.partial(records.marks, split))
    return prepared


def _summarise(split: str, files: list[Location]) -> dict[str, object]:
    receipts = [receipt_of(file).read_json() for file in files]
    dropped = [{**row, "split": split} for receipt in receipts for row in receipt["dropped"]]
    unlisted: Counter[str] = sum((Counter(receipt["unlisted"]) for receipt in receipts), Counter())
    examples = Shards(files)
    if not len(examples):
        reason = dropped[0]["reason"] if dropped else next(iter(unlisted), None)
        cause = f": all its rows were dropped, the first as: {reason}" if reason else ""
        raise InputError(f"The {split} split is empty{cause}.")
    notes: Counter[str] = sum((Counter(receipt["notes"]) for receipt in receipts), Counter())
    lengths = {}
    for side in ("source", "target"):
        tokens = examples.numbers(f"{side}_tokens")
        if 0 < notes["target_only" if side == "source" else "source_only"] < len(tokens):
            tokens = tokens[tokens > 0]  # a row in the other language says nothing of this one's lengths
        median, p95, longest = np.percentile(tokens, [50, 95, 100], method="nearest").tolist()
        lengths[side] = {"mean": round(float(tokens.mean()), 2), "median": median, "p95": p95, "max": longest}
    lost = {note.removeprefix(LOST): notes.pop(note) for note, _ in notes.most_common() if note.startswith(LOST)}
    counted = {"source_truncated": 0, "target_truncated": 0, **dict(sorted(notes.items()))}
    summary = {"examples": len(examples), "tokens": lengths, "notes": counted, "lost_characters": lost}
    return {**summary, "dropped": dropped, **({"unlisted": unlisted} if unlisted else {})}


def full_manifest(records: Records, prepared: Mapping[str, PreparedSplit]) -> Manifest:
    """The content of a run's `data.json`."""
    known = records.manifest
    return {
        "sources": known["sources"],
        "splits": {split: known["splits"][split] | examples.summary for split, examples in prepared.items()},
        "dropped": known["dropped"] + [row for examples in prepared.values() for row in examples.dropped],
    }
