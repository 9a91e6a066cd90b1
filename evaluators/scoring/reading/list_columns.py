"""Whether a column of predictions or references holds lists, in a file whose cells are all text."""

import json
import re
from collections.abc import Sequence
from typing import Any

from data_pipeline.core.errors import InputError
from data_pipeline.readers.list_cells import written_list
from data_pipeline.readers.tables import PlacedCells

_NUMBERS = re.compile(r"\s*+\[\s*+(?:-?\d++(?:\.\d*+)?+(?:,\s*+|\s++|(?=\])))++\]\s*+")


def _spelled(cell: str, place: str, name: str) -> list[str] | None:
    try:
        return written_list(cell)
    except ValueError as error:
        raise InputError(f"{place}, {name}: {error} If it is a text, give --as-text {name}.") from error


def _is_json(cell: str) -> bool:
    try:
        return isinstance(json.loads(cell), list)
    except (ValueError, RecursionError):
        return False


def read_as_lists(rows: Sequence[PlacedCells], role: str, name: str) -> None:
    """For `--as-list`. A cell that spells no list is a list of one."""
    for place, cells in rows:
        if isinstance(cell := cells.get(role), str):
            found = re.findall(r"[-\d.]+", cell) if _NUMBERS.fullmatch(cell) else _spelled(cell, place, name)
            cells[role] = cell if found is None else found


def settle_lists(rows: Sequence[PlacedCells], role: str, name: str, text_only: bool) -> str | None:
    """Replace the cells that stand for lists, and say what was decided. `text_only` formats have no list type."""
    texts = [(place, cells) for place, cells in rows if isinstance(cells.get(role), str) and cells[role].strip()]
    if not text_only:
        # Such a file could have held real lists, so its texts stay. It may have been made from a CSV file, though.
        if texts and all(_NUMBERS.fullmatch(cells[role]) or _looks_listed(cells[role]) for _, cells in texts):
            return _kept_as_text(name)
        return None
    spelled = [(place, cells, _spelled(cells[role], place, name)) for place, cells in texts]
    lists = [(place, cells, items) for place, cells, items in spelled if items is not None]
    if not any(items for *_, items in lists):
        filled = [cells[role] for _, cells, items in spelled if items is None]
        return _kept_as_text(name) if filled and all(map(_NUMBERS.fullmatch, filled)) else None
    if len(lists) < len(texts):
        # Among texts, `[]` is Lean's. A JSON array is a list wherever it stands, as the manual says.
        lists = [(place, cells, items) for place, cells, items in lists if items]
        if doubtful := [(place, cells[role]) for place, cells, _ in lists if not _is_json(cells[role])]:
            raise InputError(
                f"{doubtful[0][0]}: {doubtful[0][1][:40]} could be a list or a text, since {len(lists):,} of the "
                f"{len(texts):,} cells of {name} look like lists. Give --as-list {name} or --as-text {name}."
            )
    for _, cells, items in lists:
        cells[role] = items
    return f"{len(lists):,} cells of {name} are read as lists. If they are texts, give --as-text {name}."


def _looks_listed(cell: Any) -> bool:
    try:
        return bool(written_list(cell))
    except ValueError:
        return True


def _kept_as_text(name: str) -> str:
    return f"the cells of {name} look like lists, and are read as texts. If they are lists, give --as-list {name}."
