"""Sentences to translate: how their rows are compared, and plain files of them, one sentence a line."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping

from data_pipeline.core.errors import InputError
from data_pipeline.core.example import Record
from data_pipeline.core.hashing import digest, file_digest, fingerprint
from data_pipeline.core.settings import SYNTHETIC
from data_pipeline.core.storage import Location
from data_pipeline.readers.reader import Reader, is_distinctive
from data_pipeline.readers.sources import Part, Source, existing_file, no_digest
from data_pipeline.readers.synthetic.sentences import generate_sentences
from data_pipeline.readers.tables import Column, PlacedCells, read_lines, table_format

Lines = Callable[[Location], Iterable[str]]


class Sentences(Reader):
    reads_sentences = True
    synthetic = staticmethod(generate_sentences)

    def __init__(self, any_target_leaks: bool = False) -> None:
        self.any_target_leaks = any_target_leaks

    def of_version(self, version: int) -> Reader:
        return Sentences(any_target_leaks=version == 1)

    def keys(self, record: Record) -> tuple[int, int]:
        """Either side leaks, since a model can be scored in both directions. An empty side matches no other."""
        source, target = record["source"], record["target"]
        leaks = target and (self.any_target_leaks or not source or is_distinctive(target))
        return (
            fingerprint(source) if source else fingerprint(source, target),
            fingerprint(target) if leaks else fingerprint(source, target),
        )


def refuse_lone_text(prefix: str, path: str) -> None:
    """`prefix` begins the recipe's keys, as `data.valid_` does."""
    if path == SYNTHETIC or table_format(path) or not (file := Location.of(path)).exists():
        return
    if not file.is_folder():
        raise InputError(
            f"{prefix}path={path} is no table by its name. "
            f"If it has one sentence a line, name the file of their translations with {prefix}target_path."
        )
    if (file / "mml.vct").exists():
        raise InputError(f"{prefix}path={path} is a Mizar library. Say what to build from it with data.corpus.")


def open_parallel(
    prefix: str, path: str, target_path: str, version: int, parallel: bool = True, peek: bool = False
) -> Source:
    hashed = no_digest if peek else file_digest
    sources, first = existing_file(f"{prefix}path", path, hashed)
    targets, second = existing_file(f"{prefix}target_path", target_path, hashed)
    # A lone carriage return in a sentence would otherwise shift all the lines below it.
    lines = functools.partial(read_lines, newline="\n", later_boms=version == 1)
    parts = [Part(path, functools.partial(_paired_lines, lines, prefix, sources, targets))]
    if not parallel:
        sides = {"source": sources, "target": targets}.items()
        parts = [
            Part(str(file), functools.partial(_lone_lines, lines, side, file), f"{side}:", True)
            for side, file in sides
        ]
    return Source(f"{prefix}path", path, digest(first, second), parts)


def _lone_lines(lines: Lines, side: str, file: Location, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    name = str(file)
    for number, line in enumerate(lines(file), start=1):
        yield f"{name}, line {number}", {"source": "", "target": "", side: " ".join(line.split())}


def _last_text(lines: Iterable[str]) -> int:
    """Editors leave blank lines after it."""
    return max((number for number, line in enumerate(lines, start=1) if line.strip()), default=0)


def _paired_lines(
    lines: Lines, prefix: str, sources: Location, targets: Location, columns: Mapping[str, Column]
) -> Iterator[PlacedCells]:
    ours, theirs = (sum(1 for _ in lines(file)) for file in (sources, targets))
    if ours != theirs and _last_text(lines(sources)) != _last_text(lines(targets)):
        raise InputError(
            f"{prefix}path={sources} has {ours:,} lines and {prefix}target_path={targets} has {theirs:,}. "
            "Parallel text needs the same number in both."
            + " For unrelated texts, set data.parallel=false."
            * (prefix == "data.")
        )
    name = str(sources)
    for number, (source, target) in enumerate(zip(lines(sources), lines(targets), strict=False), start=1):
        yield f"{name}, line {number}", {"source": " ".join(source.split()), "target": " ".join(target.split())}
