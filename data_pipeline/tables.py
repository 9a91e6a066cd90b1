"""Rows from JSON Lines, JSON, CSV, TSV and Parquet, gzipped or not. Line formats stream."""

import csv
import datetime
import functools
import gzip
import io
import itertools
import json
import numbers
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa

from data_pipeline.errors import InputError, first_line, some_of
from data_pipeline.formats import FORMATS
from data_pipeline.formats import table_format as table_format
from data_pipeline.formats import table_stem as table_stem
from data_pipeline.list_cells import AbbreviatedList, written_list
from data_pipeline.storage import Location

MAX_ROW_CHARACTERS = 16 << 20
MAX_DOCUMENT_CHARACTERS = 2 << 30
HEADER_SEARCH_LINES = 30

Cells = dict[str, Any]
PlacedCells = tuple[str, Cells]
"""Where a row stands, as in `data.csv, line 7`, and its values by role."""


@dataclass(frozen=True)
class Column:
    name: str
    option: str
    """How the user names another column, as in `data.columns.source=`."""
    required: bool = True
    others: tuple[str, ...] = ()
    """Names to try in turn where `name` is absent."""
    only_beside: str = ""
    """A column without which `name` means something else."""


def read_table(file: Location, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    """The wanted columns of each row, by role. An optional column that is absent has no entry."""
    kind = table_format(file.name)
    if kind == "parquet":
        return _parquet_rows(file, columns)
    if kind in ("csv", "tsv"):
        return _delimited_rows(file, columns, "\t" if kind == "tsv" else ",")
    if kind == "json":
        return document_rows(file, read_document(file), columns)
    if kind is None and file.exists():
        raise InputError(f"{file}: the name must end in .{', .'.join(FORMATS)}, with or without .gz.")
    return object_rows(str(file), _json_lines(file), columns)


@contextmanager
def _open_bytes(file: Location, reached: Callable[[], str] = str) -> Iterator[Any]:
    if not file.exists():
        raise InputError(f"{file}: no such file.")
    try:
        with file.open() as stream:
            yield gzip.GzipFile(fileobj=stream) if file.name.lower().endswith(".gz") else stream
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text{reached()} ({error.reason}). Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"{file} is cut short or unreadable{reached()}: {first_line(error)}") from error


@contextmanager
def _open_text(file: Location, reached: Callable[[], str] = str, newline: str | None = None) -> Iterator[IO[str]]:
    with _open_bytes(file, reached) as stream:
        yield io.TextIOWrapper(stream, encoding="utf-8-sig", newline=newline)


def read_lines(file: Location, newline: str | None = None) -> Iterator[str]:
    """`newline` is that of `open`."""
    number = 0
    with _open_text(file, lambda: f" after line {number}" if number else "", newline) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS + 1), ""), start=1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise InputError(f"{file}, line {number}: longer than {MAX_ROW_CHARACTERS:,} characters.")
            yield line


def read_text(file: Location) -> str:
    with _open_text(file) as stream:
        text = stream.read(MAX_DOCUMENT_CHARACTERS + 1)
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        remedy = "Use .jsonl" if table_format(file.name) else "Split it"
        raise InputError(
            f"{file}: a file read whole holds {MAX_DOCUMENT_CHARACTERS:,} characters at most. {remedy}."
        )
    return text


def parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise InputError(f"{place}: the JSON is nested too deeply.") from error
    except json.JSONDecodeError as error:
        spot = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        raise InputError(f"{place}: not valid JSON at {spot}: {error.msg.removesuffix(' at')}.") from error
    except ValueError as error:
        raise InputError(f"{place}: not valid JSON: {error}") from error


def _json_lines(file: Location) -> Iterator[tuple[str, Any]]:
    name = str(file)
    for number, line in enumerate(read_lines(file), start=1):
        if not line.isspace():
            place = f"{name}, line {number}"
            yield place, parse_json(line.rstrip(), place)


def read_document(file: Location) -> Any:
    """The content of a `.json` file, or None where it holds JSON Lines, as `datasets` and pandas write it."""
    text = read_text(file)
    if not text or text.isspace() or re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        return None
    return parse_json(text, str(file))


def document_rows(file: Location, document: Any, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    """Rows of a JSON array, of the one array that an object wraps, or of an object that is itself a row."""
    if document is None:
        return object_rows(str(file), _json_lines(file), columns)
    if isinstance(document, dict):
        arrays = [
            key for key, rows in document.items() if rows and isinstance(rows, list) and type(rows[0]) is dict
        ]
        if len(arrays) > 1:
            raise InputError(f"{file} holds several lists of rows ({some_of(arrays)}). Give each its own file.")
        if not arrays and all(isinstance(value, list) for value in document.values()):
            raise InputError(
                f"{file} holds a list for each column. Save it as an array with an object for each row."
            )
        document = document[arrays[0]] if arrays else [document]
    if not isinstance(document, list):
        raise InputError(f"{file} must hold a JSON array of objects.")
    return object_rows(str(file), ((f"{file}, row {n}", row) for n, row in enumerate(document, start=1)), columns)


def object_rows(
    name: str, rows: Iterable[tuple[str, Any]], columns: Mapping[str, Column]
) -> Iterator[PlacedCells]:
    keys: Any = None
    chosen: dict[str, str] = {}
    for place, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"{place}: a row must be a JSON object, not {json.dumps(row)[:40]}.")
        if row.keys() != keys:
            names = list(row)
            found = _choose(name if keys is None else place, names, columns)
            if keys is not None and ("id" in found) != ("id" in chosen):
                raise InputError(f"{place}: some rows have an id and others do not.")
            keys, chosen = row.keys(), {role: names[index] for role, index in found.items()}
        yield place, {role: row[key] for role, key in chosen.items()}


def _parquet_rows(file: Location, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    from pyarrow import parquet

    with _open_bytes(file) as stream:
        table = parquet.ParquetFile(
            pa.BufferReader(stream.read()) if isinstance(stream, gzip.GzipFile) else stream
        )
        names = table.schema_arrow.names
        chosen = {role: names[index] for role, index in _choose(str(file), names, columns).items()}
        batches = table.iter_batches(batch_size=1024, columns=sorted(set(chosen.values())))
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
            yield f"{file}, row {number}", {role: row[name] for role, name in chosen.items()}


@functools.lru_cache(maxsize=4096)
def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _matches(names: Sequence[str], wanted: str) -> list[int]:
    """An exact name wins over one that differs in case or spacing."""
    return [index for index, name in enumerate(names) if name == wanted] or [
        index for index, name in enumerate(names) if _loose(name) == _loose(wanted)
    ]


def _choose(place: str, names: Sequence[str], columns: Mapping[str, Column]) -> dict[str, int]:
    """The index of each role's column."""
    chosen = {}
    present_names = set(map(_loose, names))
    for role, column in columns.items():
        own = [column.name] if not column.only_beside or _loose(column.only_beside) in present_names else []
        wanted = next((name for name in (*own, *column.others) if _loose(name) in present_names), None)
        matches = [] if wanted is None else _matches(names, wanted)
        if len(matches) > 1:
            raise InputError(f"{place}: {len(matches)} columns are named {wanted!r}. Rename all but one.")
        if matches:
            chosen[role] = matches[0]
        elif column.required:
            present = some_of([repr(name[:60]) for name in names], 30) or "none"
            remedy = f" Name the right one with {column.option}NAME." if column.option else ""
            usual = " or ".join(map(repr, [*own, *column.others][:3]))
            raise InputError(f"{place} has no column {usual}. Its columns are: {present}.{remedy}")
    return chosen


def _find_header(lines: Sequence[str], columns: Mapping[str, Column], usual: str) -> tuple[int, str]:
    """The line and separator that show the most wanted names. Lines above it are a title."""
    wanted = {_loose(name) for column in columns.values() for name in (column.name, *column.others)}

    def merit(candidate: tuple[int, str]) -> tuple[int, int, int]:
        index, separator = candidate
        cells = [cell for cell in next(csv.reader([lines[index]], delimiter=separator), []) if cell.strip()]
        found = len(wanted & {_loose(cell.strip(' "')) for cell in cells})
        return found, min(len(cells), 2), -index

    return max(itertools.product(range(len(lines)), (usual, ",", "\t", ";", "|")), key=merit)


def _looks_like_rows(cell: str, width: int) -> bool:
    """Whether a quoted cell of a TSV file may be whole rows, between two quotes that were only text."""
    return "\t" in cell and len(re.findall(r"\n+", cell)) * (width - 1) == cell.count("\t")


def _delimited_rows(file: Location, columns: Mapping[str, Column], usual: str) -> Iterator[PlacedCells]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    lines, name = read_lines(file), str(file)
    head = list(itertools.islice(lines, HEADER_SEARCH_LINES))
    if not "".join(head).strip():
        return
    skipped, separator = _find_header(head, columns, usual)
    # Spaces after a separator are layout only if the header has them too; otherwise they indent a text.
    padded = f"{separator} " in head[skipped]
    reader = csv.reader(
        itertools.chain(head[skipped:], lines), delimiter=separator, skipinitialspace=padded, strict=True
    )
    line = skipped + 1
    try:
        header = next(reader)
        chosen = _choose(name, header, columns)
        width = max(index for index, cell in enumerate(header) if cell.strip()) + 1
        line = skipped + reader.line_num + 1
        for cells in reader:
            if cells != header and any(cell.strip() for cell in cells):
                if len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
                    raise InputError(
                        f"{name}, line {line}: {len(cells)} cells under a header of {width}. "
                        f"The row is cut short, or a text that holds {separator!r} is not in quotes."
                    )
                if separator == "\t" and any(_looks_like_rows(cell, width) for cell in cells):
                    raise InputError(
                        f"{name}, line {line}: a quote opens a text that runs over lines which look like rows. "
                        "Put texts that hold quotes in quotes, with their own doubled, or use JSON Lines."
                    )
                yield f"{name}, line {line}", {role: cells[index] for role, index in chosen.items()}
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: {error}. The file is cut short, or a quote inside a text is not doubled."
        ) from error


def as_text(value: Any, place: str, role: str) -> str:
    """A cell as text. An empty cell, null and NaN are the empty text."""
    if isinstance(value, str):
        if len(value) > MAX_ROW_CHARACTERS:
            raise InputError(f"{place}: {role} is longer than {MAX_ROW_CHARACTERS:,} characters.")
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise InputError(f"{place}: {role} holds half of a surrogate pair, which is not a character.")
        return value
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return ""
    if not isinstance(value, numbers.Number | datetime.date | np.bool_):
        raise InputError(f"{place}: {role} must be a text, not a {type(value).__name__}.")
    # pandas turns a column of whole numbers with a gap into floats.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_texts(value: Any, place: str, role: str) -> list[str] | None:
    """A cell as a list of texts, or None if it is empty. A text may spell the list, as in CSV."""
    if isinstance(value, str):
        try:
            written = written_list(value)
        except AbbreviatedList as error:
            raise InputError(f"{place}, {role}: {error}") from error
        if written is not None:
            value = written
        elif value.lstrip().startswith("["):  # of numbers, as ids can be
            value = parse_json(value, f"{place}, {role}")
    if isinstance(value, list):
        return [as_text(item, place, f"an item of {role}") for item in value]
    if as_text(value, place, role).strip():
        raise InputError(f'{place}: {role} must be a list such as ["first", "second"], not {str(value)[:40]!r}.')
    return None
