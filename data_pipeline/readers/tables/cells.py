"""A cell's value as a text or a list of texts."""

import datetime
import numbers
import re
from typing import Any

import numpy as np

from data_pipeline.core.errors import InputError
from data_pipeline.readers.list_cells import AbbreviatedList, written_list
from data_pipeline.readers.tables.json_tables import parse_json
from data_pipeline.readers.tables.text import MAX_ROW_CHARACTERS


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
