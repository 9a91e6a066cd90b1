"""A look at a corpus that is too large, or too far away, to be read whole before a job is sent."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pyarrow import fs

from data_pipeline.core.config_fields import path_settings
from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.mirror import DATASETS, mirrored
from data_pipeline.core.settings import SYNTHETIC, DataSettings
from data_pipeline.core.storage import Location
from data_pipeline.prepare.inputs import Fields, Input
from data_pipeline.prepare.spool import Spool
from data_pipeline.readers.reader import Read
from data_pipeline.readers.sources import is_hub_id
from data_pipeline.readers.tables import Column, PlacedCells

COMPRESSED, RATIO = (".gz", ".parquet", ".xlsx"), 4
FIRST_ROWS, LEAST_ROWS = 10_000, 200
"""Of a source, which its files share; and of each file, however many they are."""
HUB_SECONDS = 10


@dataclass(frozen=True)
class Extent:
    text_bytes: int
    """Roughly, in all the sources that this machine can read."""
    out_of_reach: Mapping[str, str]
    """For each of the other paths, its key and the reason."""


def _text_bytes(files: Iterable[tuple[str, int | None]]) -> int:
    return sum((size or 0) * (RATIO if name.lower().endswith(COMPRESSED) else 1) for name, size in files)


def _size_of(path: str, revision: str | None, subset: str | None) -> int | None:
    """None if there is no such file."""
    if is_hub_id(path) and not (copy := mirrored(DATASETS, path, subset, revision)):
        from huggingface_hub import dataset_info

        about = dataset_info(path, revision=revision, files_metadata=True, timeout=HUB_SECONDS)
        return _text_bytes((file.rfilename, file.size) for file in about.siblings or ())
    place = copy if is_hub_id(path) and copy else Location.of(path)
    found = [place.filesystem.get_file_info(place.path)]
    if found[0].type == fs.FileType.NotFound:
        return None
    if not found[0].is_file:
        found = place.filesystem.get_file_info(fs.FileSelector(place.path, recursive=True))
    return _text_bytes((file.path, file.size) for file in found)


def extent_of(settings: DataSettings) -> Extent:
    """It reads no file. The paths are as the user wrote them: a missing one that is absolute may be a node's."""
    total, out_of_reach = 0, {}
    for key, section, name, _ in path_settings(settings):
        if not (path := getattr(section, name)) or path == SYNTHETIC:
            continue
        revision = getattr(section, name.removesuffix("path") + "revision", None)
        try:
            if (size := _size_of(path, revision, section.subset)) is None and Path(path).is_absolute():
                raise InputError("this machine has no such file")
            total += size or 0
        except Exception as error:  # the nodes have credentials and a network of their own
            out_of_reach[path] = f"data.{key}={path}: {first_line(error).rstrip('.')}"
    return Extent(total, out_of_reach)


def _first(read: Read, rows: int, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    return itertools.islice(read(columns), rows)


def check_first_rows(inputs: Sequence[Input], settings: DataSettings, fields: Fields, whole: bool) -> int:
    """The checks that `prepare` makes of each row by itself. Returns how many it read."""
    cut = []
    for item in inputs:
        rows = max(FIRST_ROWS // max(len(item.source.parts), 1), LEAST_ROWS)
        parts = [replace(part, read=partial(_first, part.read, rows)) for part in item.source.parts]
        cut.append(item if whole else replace(item, source=replace(item.source, parts=parts)))
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        spool = Spool(Location.of(scratch), replace(settings, near_copy=None), fields, inputs[0].reader, False)
        spool.read(cut, lambda rows: None)
    return spool.rows_read.total()
