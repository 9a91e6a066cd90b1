"""Rows from an Excel workbook. Every cell becomes text, as in CSV."""

import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries

from data_pipeline.core.errors import InputError, first_line, lack_of_memory, some_of
from data_pipeline.core.storage import Location
from data_pipeline.readers.tables import headers
from data_pipeline.readers.tables.cells import as_text
from data_pipeline.readers.tables.columns import OWN, Column, PlacedCells, find_columns
from data_pipeline.readers.tables.headers import Header, Line
from data_pipeline.readers.tables.text import open_bytes

MAX_UNPACKED_BYTES = 256 << 20
EXCEL_ROWS, EXCEL_CELL_CHARACTERS = 1 << 20, 32_767
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F]|005F)_")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


class BadCell(str):
    """In place of a cell whose text the workbook no longer has: why. Only a wanted column is refused for it."""


def workbook_rows(file: Location, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
    with open_bytes(file) as stream:
        content = stream.read(MAX_UNPACKED_BYTES + 1)
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no text
            rows = list(_Workbook(str(file), content).rows(columns))
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise lack_of_memory(error) or InputError(
            f"{file} is cut short, has a password, or is no .xlsx workbook: {first_line(error)}"
        ) from error
    for place, cells in rows:
        bad = next((cell for cell in cells.values() if isinstance(cell, BadCell)), None)
        if bad and OWN not in columns:  # which columns are used is not known yet
            raise InputError(f"{place}: {bad}")
        yield place, cells


class _Workbook:
    def __init__(self, name: str, content: bytes) -> None:
        self._name, self._content = name, content
        if len(content) > MAX_UNPACKED_BYTES or self._unpacked_bytes() > MAX_UNPACKED_BYTES:
            raise InputError(f"{name}: a workbook holds {MAX_UNPACKED_BYTES:,} bytes at most, unpacked. Use CSV.")
        self._as_typed = self._load(data_only=False)

    def _unpacked_bytes(self) -> int:
        return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(self._content)).infolist())

    def _load(self, data_only: bool) -> Any:
        book = load_workbook(io.BytesIO(self._content), read_only=True, data_only=data_only, keep_links=False)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state too few rows
        return book

    @cached_property
    def _results(self) -> Any:
        """The values of the formulas. None if the program that wrote them left placeholders."""
        description = zipfile.ZipFile(io.BytesIO(self._content)).read("xl/workbook.xml")
        return None if b'fullCalcOnLoad="1"' in description else self._load(data_only=True)

    def rows(self, columns: Mapping[str, Column]) -> Iterator[PlacedCells]:
        heads = {}
        score = partial(headers.score, columns=columns)
        for sheet in self._as_typed.worksheets:
            head = [line.cells for line in itertools.islice(self._lines(sheet), headers.SEARCH_LINES)]
            if any(map(any, head)):
                heads[sheet] = head, head.index(max(head, key=score))
        fitting = [sheet for sheet, (head, best) in heads.items() if find_columns(head[best], columns)]
        fitting = [sheet for sheet in fitting if sheet.sheet_state == "visible"] or fitting
        if len(fitting) > 1:
            raise InputError(
                f"{self._name}: the sheets {some_of([repr(sheet.title) for sheet in fitting])} all have the "
                "columns. Save the one that you mean as a file of its own."
            )
        if not heads:
            return
        sheet = max(fitting or heads, key=lambda sheet: score(heads[sheet][0][heads[sheet][1]]))
        head, place = heads[sheet][0], f"{self._name}, sheet {sheet.title!r}"
        start = headers.find_first(place, *heads[sheet], columns)
        header = Header(place, head[start], columns)
        lines = itertools.islice(self._lines(sheet), start + 1, None)
        # A sheet has no row that is too short or too long: a note beside the table is in no column.
        width = len(header.cells)
        padded = (Line(line.place, [*line.cells, *[""] * width][:width]) for line in lines)
        yield from headers.rows_under(header, head[:start], padded, columns)

    def _lines(self, sheet: Any) -> Iterator[Line]:
        with sheet._get_source() as source:  # a sheet that streams has no `merged_cells`
            merged = [range_boundaries(cells.decode()) for cells in _MERGED.findall(source.read())]
        last_rows = {(top, left - 1): bottom for left, top, _, bottom in merged if bottom > top}
        carried: dict[int, tuple[int, str]] = {}
        results: Iterator[Any] | None = None
        for number, row in enumerate(itertools.islice(sheet.rows, EXCEL_ROWS), start=1):
            if results is None and any(cell.data_type == "f" for cell in row) and self._results:
                results = itertools.islice(self._results[sheet.title].rows, number - 1, None)
            cells = list(map(_text, row, next(results) if results else row))
            # A cell that is merged over several rows holds for each of them.
            carried = {at: held for at, held in carried.items() if number <= held[0] and any(cells)}
            for at, (_, text) in carried.items():
                cells += [""] * (at + 1 - len(cells))
                cells[at] = text
            carried |= {at: (last, text) for at, text in enumerate(cells) if (last := last_rows.get((number, at)))}
            yield Line(f"{self._name}, row {number}", cells)


def _text(typed: Any, result: Any) -> str:
    value = result.value
    if typed.data_type == "f" and (result is typed or (value is None and result.data_type != "str")):
        return BadCell(
            f"the cell {typed.coordinate} is a formula with no stored value. pandas makes one of a text that "
            "begins with =, so save such texts as CSV or JSON Lines. If it is a formula, save the file from Excel."
        )
    if result.data_type == "e":
        return BadCell(
            f"the cell {typed.coordinate} holds Excel's error {value}, which a text that begins with =, + or - "
            "turns into. Format the column as Text, and enter it again."
        )
    if isinstance(value, str):
        if len(value) == EXCEL_CELL_CHARACTERS:
            return BadCell(
                f"the cell {typed.coordinate} was cut at Excel's limit of {EXCEL_CELL_CHARACTERS:,} characters. "
                "Save the texts as CSV or JSON Lines."
            )
        return _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, datetime.datetime) and result.number_format in ("d-mmm", "mmm-yy"):
        return BadCell(
            f"the cell {typed.coordinate} holds a date, of the kind that Excel makes of 1/2 or 3-4. "
            "Format the column as Text, and enter it again."
        )
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")
    return as_text(value, "", "")
