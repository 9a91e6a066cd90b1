"""Texts in a CSV file that a spreadsheet will not run and a terminal will not obey, and the way back to them."""

import json
from collections.abc import Mapping
from typing import Any

from data_pipeline.core.errors import printable
from data_pipeline.readers.list_cells import written_list

UNESCAPED = "unescaped"
"""The column of a `--rows` file that holds, as a JSON object, what the row's other cells could not."""


def csv_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(text.replace("\r\n", "\n"))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t") else text


def as_cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def unescaped_cell(row: Mapping[str, Any]) -> str:
    """The values that `csv_text` changes, and the texts that could be taken for lists."""
    altered = {
        name: value
        for name, value in row.items()
        if isinstance(cell := as_cell(value), str)
        and (csv_text(cell) != cell or (isinstance(value, str) and _may_be_list(value)))
    }
    return json.dumps(altered) if altered else ""


def _may_be_list(text: str) -> bool:
    try:
        return written_list(text) is not None
    except ValueError:
        return True


def restored(cell: Any, name: str, unescaped: Any) -> Any | None:
    """What a cell stands for, or None if for itself. One that has been edited since does."""
    try:
        value = json.loads(unescaped)[name]
    except (TypeError, ValueError, LookupError, RecursionError):  # a column of this name that is not ours
        return None
    return value if isinstance(written := as_cell(value), str) and csv_text(written) == cell else None
