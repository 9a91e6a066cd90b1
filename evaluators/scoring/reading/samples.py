"""A problem's samples: in rows that share an id, or in a list of objects beside its greedy prediction."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from data_pipeline.core.errors import InputError
from data_pipeline.readers.list_cells import AbbreviatedList, written_list
from data_pipeline.readers.tables import Cells, Column, PlacedCells, object_rows

SAMPLES = "samples"
"""The column, and the role, of samples that stand beside the prediction. Once read, it holds each one's cells."""
PARTS = "parts"
"""The role of the rows or objects that a row's predictions came from, where they came from several."""
TEXT = "prediction 0"
_OF_ONE_REPLY = ("column cut_off", "column no_answer", "column raw")
_OBJECTS = re.compile(r"""\s*+\[\s*+\{\s*+["']""")
# NumPy parts the items of an array by line breaks, and `repr` leaves none inside a text.
_BETWEEN_OBJECTS = re.compile(r"\}\n \{|(?<=['\"\w])\} \{(?=')")


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def parts_of(row: PlacedCells) -> Sequence[PlacedCells]:
    parts: Sequence[PlacedCells] = row[1].get(PARTS, [row])
    return parts


def _spelled_objects(cell: str, place: str) -> Any:
    """As JSON writes them, or pandas."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    for spelling in (cell, _BETWEEN_OBJECTS.sub("}, {", cell)):
        try:
            with warnings.catch_warnings(action="error"):
                return ast.literal_eval(spelling.strip())
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            pass
    raise InputError(f"{place}: {SAMPLES} cannot be read as a list. Save the table as JSON Lines or Parquet.")


def _items(cell: Any, place: str) -> Sequence[Any] | None:
    """None for a cell that is no list, such as a number of samples."""
    if not isinstance(cell, str):
        return list(cell) if is_list(cell) else None
    if _OBJECTS.match(cell):
        return _items(_spelled_objects(cell, place), place)
    try:
        return written_list(cell)
    except AbbreviatedList as error:
        raise InputError(f"{place}, {SAMPLES}: {error}") from error


def _as_rows(items: Sequence[Any], place: str, text: Column, columns: Mapping[str, Column]) -> list[PlacedCells]:
    """A sample's keys are read as a row's columns are."""
    placed = [(f"{place}, sample {number}", item) for number, item in enumerate(items, start=1)]
    if not any(isinstance(item, dict) for item in items):
        return [(at, {TEXT: item}) for at, item in placed]
    own = {role: column for role, column in columns.items() if role.startswith("column ")}
    objects = ((at, item if isinstance(item, dict) else {text.name: item}) for at, item in placed)
    return list(object_rows(placed[0][0], objects, {TEXT: text, **own}))


def read_objects(rows: Sequence[PlacedCells], roles: Sequence[str], columns: Mapping[str, Column]) -> None:
    """For `--prediction samples`: the texts of a list of objects become the row's predictions."""
    for role in (role for role in roles if columns[role].name == SAMPLES):
        for place, cells in rows:
            items = _items(cells.get(role), place) or ()
            if any(isinstance(item, dict) for item in items):
                parts = _as_rows(items, place, Column("prediction", ""), columns)
                cells[role] = [part[TEXT] for _, part in parts]
                if len(roles) == 1:
                    for greedy in _OF_ONE_REPLY:
                        cells.pop(greedy, None)
                    cells.update(parts[0][1] | {role: cells[role], PARTS: parts})


def read_samples(rows: Sequence[PlacedCells], columns: Mapping[str, Column]) -> None:
    """Where some rows have samples, the others have none: a prediction beside samples is no draw."""
    listed = [_items(cells.pop(SAMPLES, None), place) or () for place, cells in rows]
    for (place, cells), items in zip(rows, listed, strict=True) if any(listed) else ():
        cells[SAMPLES] = _as_rows(items, place, replace(columns[TEXT], option=""), columns)


def merged(rows: Sequence[PlacedCells], has_predictions: bool) -> PlacedCells:
    """The first row of a problem, with the samples of all."""
    place, first = rows[0]
    if len(rows) == 1 or not has_predictions:
        return rows[0]
    gathered: Cells = {PARTS: [part for row in rows for part in parts_of(row)]}
    if SAMPLES in first:
        gathered[SAMPLES] = [sample for _, cells in rows for sample in cells[SAMPLES]]
    return place, first | gathered
