"""Makes a corpus's rows on a pool, shard by shard, and reads them back."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from data_pipeline.core.errors import InputError
from data_pipeline.core.shards import Mapper, Shards, receipt_of, shard_name, write_shard
from data_pipeline.core.storage import Location
from data_pipeline.languages.mizar.tokens import MizarSyntaxError, Vocabularies
from data_pipeline.mml.library import Library
from data_pipeline.readers.sources import Part
from data_pipeline.readers.tables import Column, PlacedCells

SCHEMA = pa.schema(dict.fromkeys(("id", "source", "target"), pa.large_string()))
ARTICLES_IN_A_SHARD = 8

Sentence = tuple[str, str, str]
"""An id, a source and a target."""


@dataclass
class Tally:
    read: Counter[str] = field(default_factory=Counter)
    """How many articles, statements and so on there were."""
    left_out: Counter[str] = field(default_factory=Counter)
    """By reason."""

    def add(self, counts: Mapping[str, Mapping[str, int]]) -> None:
        self.read.update(counts["read"])
        self.left_out.update(counts["left_out"])


Writer = Callable[[Any, Tally], Iterable[Sentence]]
"""Makes the rows of one article or page. It is pickled, and sent once to each actor."""


@contextmanager
def in_file(name: str) -> Iterator[None]:
    try:
        yield
    except MizarSyntaxError as error:
        raise InputError(f"{name}, {error}") from error


def read_vocabularies(library: Library) -> Vocabularies:
    with in_file(str(library.root / "mml.vct")):
        return Vocabularies(library.text("vocabularies"))


def numbered(name: str, seen: Counter[str]) -> str:
    """An id that is unique: the second use of a name is `NAME#2`."""
    seen[name] += 1
    return name if seen[name] == 1 else f"{name}#{seen[name]}"


class _ShardWriter:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer

    def __call__(self, task: tuple[Sequence[Any], Location]) -> None:
        (items, shard), tally = task, Tally()
        rows = [dict(zip(SCHEMA.names, row, strict=True)) for item in items for row in self.writer(item, tally)]
        write_shard(shard, pa.RecordBatch.from_pylist(rows, SCHEMA))
        receipt_of(shard).write_json(vars(tally))


@dataclass(frozen=True)
class Build:
    """A corpus's folder in the cache, and the pool that fills it."""

    folder: Location
    mapper: Mapper
    tally: Tally = field(default_factory=Tally)

    def shards(self, part: str, writer: Writer, items: Sequence[Any], size: int = ARTICLES_IN_A_SHARD) -> int:
        """Write the shards that a part lacks, and count all into the tally. Returns their number."""
        groups = [items[start : start + size] for start in range(0, len(items), size)]
        files = _files(self.folder, part, len(groups))
        tasks = [task for task in zip(groups, files, strict=True) if not receipt_of(task[1]).exists()]
        self.mapper(functools.partial(_ShardWriter, writer), tasks)
        for file in files:
            self.tally.add(receipt_of(file).read_json())
        return len(files)


def _files(folder: Location, part: str, shards: int) -> list[Location]:
    return [folder / part / shard_name(number) for number in range(shards)]


def built_part(name: str, folder: Location, part: str, shards: int, split: str | None = None) -> Part:
    """With a `split`, it is text in one language."""

    def read(columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
        for file in _files(folder, part, shards):
            for row in Shards([file]):
                yield row["id"], row | {"split": split} if split else row

    return Part(name, read, monolingual=bool(split))
