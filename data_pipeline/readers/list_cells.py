"""Lists of texts, as JSON, pandas and NumPy spell them in a cell of a format that has no lists."""

import json
import re
from contextlib import suppress

from data_pipeline.core.storage import Location
from data_pipeline.readers.formats import TEXT_ONLY, table_format

# Only the escapes that `repr` writes: to Python, the `\f` of a typed `['\frac']` would be a form feed.
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"""
_STRING = rf"""'(?:[^'\\\n]++|{_ESCAPE})*+'|"(?:[^"\\\n]++|{_ESCAPE})*+\""""
_ITEM = re.compile(
    rf"(?:(?P<string>{_STRING})|np\.str_\((?P<wrapped>{_STRING})\)|(?P<gap>\.\.\.)"
    r"|None|nan|<NA>|np\.float64\(nan\))(?P<separator>\s*+,\s*+|\s++|\Z)"
)
_ARRAY_END = re.compile(r"\](?:,\s*+shape=\(\d++,\))?(?:,\s*+dtype=(?:'[<>|]?U\d++'|\w++(?:\(\))?))?\)")


class AbbreviatedList(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "NumPy wrote this list with `...` in place of most of its items, which are lost. "
            "Save the table as Parquet or JSON Lines, or call .tolist() on each array first."
        )


def holds_text_only(file: Location) -> bool:
    """Whether a list can stand in this file only as the text that spells it."""
    return table_format(file.name) in TEXT_ONLY


def written_list(cell: str) -> list[str] | None:
    """The texts of the list that a cell spells, with a missing one as empty. None for any other cell."""
    cell = cell.strip()
    if cell.startswith("array(["):
        end = cell.rfind("]")
        return _items(cell[len("array([") : end], is_array=True) if _ARRAY_END.fullmatch(cell, end) else None
    if cell.startswith("(") and cell.endswith(")"):
        inside = cell[1:-1].strip()
        items = _items(inside, needs_commas=True)
        return None if items and len(items) == 1 and not inside.endswith(",") else items
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with suppress(ValueError, RecursionError):
        values = json.loads(cell, parse_constant={"NaN": None, "Infinity": 0, "-Infinity": 0}.get)
        is_of_texts = all(value is None or isinstance(value, str) for value in values)
        return [value or "" for value in values] if is_of_texts else None
    return _items(cell[1:-1])


def _items(inside: str, needs_commas: bool = False, is_array: bool = False) -> list[str] | None:
    """`ast.literal_eval` will not do: it joins NumPy's `'a' 'b'` into one text."""
    inside, at, items, commas, has_gap = inside.strip(), 0, [], set(), False
    while at < len(inside):
        if not (item := _ITEM.match(inside, at)):
            return None
        at, has_gap = item.end(), has_gap or bool(item["gap"])
        if item["separator"]:
            commas.add("," in item["separator"])
        text = (item["string"] or item["wrapped"] or "")[1:-1]
        items.append(text.encode("latin-1", "backslashreplace").decode("unicode_escape"))
    if len(commas) > 1 or (needs_commas and False in commas):
        return None
    if has_gap and (is_array or (False in commas and any(items))):
        raise AbbreviatedList
    # With commas, `['a', ..., 'z']` is how a person writes.
    return None if has_gap else items
