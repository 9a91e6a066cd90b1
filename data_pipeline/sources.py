"""What a `path` names: a table, a NaturalProofs file, a dataset folder, a hub id or the synthetic corpus."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_pipeline import tables
from data_pipeline.errors import InputError, first_line, some_of
from data_pipeline.hashing import code_digest, digest, file_digest
from data_pipeline.naturalproofs import is_naturalproofs, read_naturalproofs
from data_pipeline.settings import SYNTHETIC, DataSettings
from data_pipeline.storage import Location
from data_pipeline.synthetic import generate_proofs
from data_pipeline.tables import Column, PlacedCells


@dataclass(frozen=True)
class Source:
    key: str
    """The recipe key that names it."""
    path: str
    digest: str
    read: Callable[[Mapping[str, Column]], Iterator[PlacedCells]]


def is_hub_id(path: str) -> bool:
    looks_like_one = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path) and not tables.table_format(path)
    return bool(looks_like_one) and not Path(path).exists()


def absolute_path(path: str) -> str:
    """A source's name in the form that means the same from any working folder."""
    return path if path == SYNTHETIC or "://" in path or is_hub_id(path) else str(Location.of(path))


def open_source(key: str, path: str, subset: str | None, settings: DataSettings) -> Source:
    if path == SYNTHETIC:
        rows, seed = settings.synthetic_rows, settings.seed
        content = digest(rows, seed, code_digest(Path(__file__).with_name("synthetic.py")))
        return Source(
            key, path, content, lambda columns: tables.object_rows(path, generate_proofs(rows, seed), columns)
        )
    if is_hub_id(path):
        return _open_dataset(key, path, path, subset)
    file = Location.of(path)
    if file.is_folder():
        return _open_dataset(key, path, str(file.fetch()), subset)
    if not file.exists():
        raise InputError(f"{key}={path}: no such file.")
    try:
        return Source(key, path, file_digest(file), functools.partial(read_file, file))
    except OSError as error:
        raise InputError(f"{key}={path}: {first_line(error)}") from error


def read_file(file: Location, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    if tables.table_format(file.name) != "json":
        return tables.read_table(file, columns)
    document = tables.read_document(file)
    if is_naturalproofs(document):
        return tables.object_rows(str(file), read_naturalproofs(str(file), document), columns)
    return tables.document_rows(file, document, columns)


def _load_dataset(name: str, subset: str | None) -> Any:
    import datasets

    folder = Path(name)
    if (folder / "dataset_dict.json").exists():
        return datasets.load_from_disk(name)
    builder = datasets.load_dataset_builder(name, subset)
    if folder.is_dir() and not (folder / "README.md").exists():  # a dataset card says itself which files count
        used = {Path(file).name for files in builder.config.data_files.values() for file in files}
        if unused := [
            f.name for f in sorted(folder.iterdir()) if tables.table_format(f.name) and f.name not in used
        ]:
            raise ValueError(f"{some_of(unused)} would be in no split; name each file after its split")
    # `datasets` keys its own cache of local files by their times, which an edit can keep.
    mode = "force_redownload" if folder.is_dir() else None
    splits = datasets.load_dataset(name, subset, download_mode=mode)
    if builder.name != "csv":
        return splits
    # Left to guess, pandas reads 007 as 7 and None as an empty cell.
    texts = datasets.Features(dict.fromkeys(next(iter(splits.values())).column_names, datasets.Value("string")))
    return datasets.load_dataset(name, subset, download_mode=mode, features=texts, na_filter=False)


def _open_dataset(key: str, path: str, name: str, subset: str | None) -> Source:
    try:
        splits = _load_dataset(name, subset)
    except Exception as error:
        raise InputError(
            f"{key}={path}: not a file, and `datasets` cannot load it as a folder or a hub id: {first_line(error)}"
        ) from error
    files = {split: [Location.of(file["filename"]) for file in rows.cache_files] for split, rows in splits.items()}
    content = digest({split: list(map(file_digest, parts)) for split, parts in files.items()})
    return Source(key, path, content, functools.partial(_read_dataset, path, splits))


def _read_dataset(name: str, splits: Mapping[str, Any], columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    for split, rows in splits.items():
        placed = ((f"{name}, {split} row {number}", row) for number, row in enumerate(rows, start=1))
        for place, cells in tables.object_rows(name, placed, columns):
            # A set published as one split is called "train" whatever it is for.
            yield place, {"split": split, **cells} if len(splits) > 1 and "split" in columns else cells
