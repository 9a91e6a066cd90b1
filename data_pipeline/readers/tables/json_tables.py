"""Rows from JSON Lines, and from JSON in the layouts that people and pandas write."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from data_pipeline.core.documents import Tree
from data_pipeline.core.errors import InputError, some_of
from data_pipeline.core.storage import Location
from data_pipeline.readers.tables.columns import OWN, Column, PlacedCells, choose, find_columns, object_rows
from data_pipeline.readers.tables.text import read_lines, read_text

_START = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder()


class Concatenated(list[Any]):
    """Values that stand one after another, as `cat` and `jq` leave them."""


def _values(text: str) -> Any:
    values, at = Concatenated(), 0
    while start := _START.search(text, at):
        value, at = _DECODER.raw_decode(text, start.start())
        if at == len(text) and not values:
            return value
        values.append(value)
    return values[0] if len(values) == 1 else values


def parse_json(text: str, place: str, several: bool = False) -> Any:
    """With `several`, more values than one are `Concatenated`."""
    try:
        return _values(text) if several else json.loads(text)
    except RecursionError as error:
        raise InputError(f"{place}: the JSON is nested too deeply.") from error
    except json.JSONDecodeError as error:
        spot = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        near = text[max(0, error.pos - 15) : error.pos + 25].strip()
        raise InputError(
            f"{place}: not valid JSON at {spot}: {error.msg.removesuffix(' at')}, near {near!r}."
        ) from error
    except ValueError as error:
        raise InputError(f"{place}: not valid JSON: {error}") from error


def _json_lines(file: Location) -> Iterator[tuple[str, Any]]:
    name = str(file)
    for number, line in enumerate(read_lines(file), start=1):
        if not line.isspace():
            place = f"{name}, line {number}"
            value = parse_json(line.rstrip(), place, several=True)
            for row in value if type(value) is Concatenated else (value,):
                yield place, row


def json_lines_rows(file: Location, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    """The file may also be JSON under the wrong name, as `to_json` writes it without `lines=True`."""
    first = next((line.strip() for line in read_lines(file) if not line.isspace()), "")
    if first in ("[", "{") or re.match(r"\[\s*\{", first):
        yield from document_rows(file, parse_json(read_text(file), str(file), several=True), columns)
        return
    lines = _json_lines(file)
    head = list(itertools.islice(lines, 1))
    if head and _is_a_table(head[0][1], columns):
        yield from document_rows(file, Concatenated(value for _, value in itertools.chain(head, lines)), columns)
    else:
        yield from object_rows(str(file), itertools.chain(head, lines), columns)


def read_document(file: Location) -> Any:
    """The content of a `.json` file, or None where it holds JSON Lines, as `datasets` and pandas write it."""
    text = read_text(file)
    if not text or text.isspace() or re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        return None
    return parse_json(text, str(file), several=True)


def document_rows(file: Location, document: Any, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    if document is None:
        return json_lines_rows(file, columns)
    parts = document if type(document) is Concatenated else [document]
    rows = (row for part in parts for row in _rows_of(str(file), part, columns, alone=len(parts) == 1))
    return object_rows(str(file), ((f"{file}, row {n}", row) for n, row in enumerate(rows, start=1)), columns)


def _holds(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _is_split(document: Tree) -> bool:
    return isinstance(document.get("columns"), list) and _holds(document.get("data"), list)


def _is_a_table(value: Any, columns: Mapping[str, Column]) -> bool:
    """Whether a line cannot be meant as one row."""
    if not isinstance(value, dict):
        return False
    return _holds(list(value.values()), dict) or (_is_split(value) and not find_columns(value, columns))


def _rows_of(name: str, document: Any, columns: Mapping[str, Column], alone: bool) -> Iterable[Any]:
    if _holds(document, list):
        raise InputError(f"{name} holds arrays, which name no columns. Save an object for each row.")
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise InputError(f"{name} must hold a JSON array of objects.")
    found = find_columns(document, columns)
    if _is_split(document) and not found:
        names, cells = list(map(str, document["columns"])), document["data"]
        if any(len(row) != len(names) for row in cells):
            raise InputError(f"{name}: not every row of `data` has a value for each of the {len(names)} columns.")
        choose(name, names, columns)  # two of one name would become one
        index = document.get("index")
        keys = index if isinstance(index, list) and len(index) == len(cells) else range(len(cells))
        return _with_index(keys, [dict(zip(names, row, strict=True)) for row in cells], columns)
    if _holds(values := list(document.values()), dict):
        if not found and not all(key.isdigit() for key in values[0]):
            return _with_index(document, values, columns)
        return _by_column_and_index(name, document, columns)
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if OWN in columns and len(lists) == len(document) > 1 and not any(_holds(own, dict) for own in values):
        found = {OWN + key: key for key in lists} | found
        return _by_column(name, document, found)
    needed = [key for role, key in found.items() if columns[role].required or role == "id"] or list(found.values())
    if alone and needed and all(key in lists for key in needed):
        return _by_column(name, document, found)
    if found and not alone:
        return [document]
    arrays = [key for key, rows in lists.items() if rows and type(rows[0]) is dict]
    arrays = [key for key in arrays if find_columns(lists[key][0], columns)] or ([] if found else arrays)
    if len(arrays) > 1:
        raise InputError(f"{name} holds several lists of rows ({some_of(arrays)}). Give each its own file.")
    return lists[arrays[0]] if arrays else [document]


def _by_column(name: str, document: Tree, found: Mapping[str, str]) -> list[Any]:
    """Beside a list of ids, a single value holds for every row, as it does in pandas."""
    lists = {key: document[key] for key in found.values() if isinstance(document[key], list)}
    one_row = "If it is one row, put it in [ ]."
    if len(set(map(len, lists.values()))) > 1:
        listed = ", ".join(f"{len(cells):,} in {key!r}" for key, cells in lists.items())
        raise InputError(f"{name} holds a list for each column, and their lengths differ: {listed}. {one_row}")
    if "id" not in found and not _holds(list(document.values()), list):
        raise InputError(
            f"{name} could hold a list for each column, or one row whose cells are lists. "
            f"If they are columns, remove the keys that hold no list. {one_row}"
        )
    return [{**document, **dict(zip(lists, row, strict=True))} for row in zip(*lists.values(), strict=True)]


def _by_column_and_index(name: str, document: Tree, columns: Mapping[str, Column]) -> list[Any]:
    (first, index), *others = document.items()
    for key, cells in others:
        if cells.keys() != index.keys():
            raise InputError(f"{name}: the columns {first!r} and {key!r} do not have the same rows.")
    return _with_index(index, [{key: cells[at] for key, cells in document.items()} for at in index], columns)


def _with_index(keys: Iterable[Any], rows: list[Tree], columns: Mapping[str, Column]) -> list[Any]:
    """The index is a column, `index`. It gives the ids of rows with none, unless it is pandas' own numbering."""
    index = list(map(str, keys))
    has_ids = not rows or "id" not in columns or find_columns(rows[0], {"id": columns["id"]})
    names = ["index"] if has_ids or all(key.isdigit() for key in index) else ["index", "id"]
    return [dict.fromkeys(names, key) | row for key, row in zip(index, rows, strict=True)]
