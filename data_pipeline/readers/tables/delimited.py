"""Rows from CSV and TSV."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from data_pipeline.readers.tables import headers
from data_pipeline.readers.tables.columns import Column, PlacedCells
from data_pipeline.readers.tables.headers import Header, Line
from data_pipeline.readers.tables.text import BOM, MAX_ROW_CHARACTERS, read_lines

OPEN_QUOTE = (
    "a quote opens a text that runs over lines which look like rows. "
    "Put texts that hold quotes in quotes, with their own doubled, or use JSON Lines."
)
_MARKDOWN_RULE = re.compile(r"[|: ]*+---[-|: ]*+\n?")


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator), [])


def _looks_like_rows(cells: Sequence[str], width: int) -> bool:
    """Whether a quoted cell of a TSV file may be whole rows, between two quotes that were only text."""
    return any("\t" in cell and len(re.findall(r"\n+", cell)) * (width - 1) == cell.count("\t") for cell in cells)


def delimited_rows(
    file: Location, columns: Mapping[str, Column], usual: str, one_header: bool
) -> Iterator[PlacedCells]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    texts, name = read_lines(file, later_boms=True), str(file)
    head = list(itertools.islice(texts, headers.SEARCH_LINES))
    if not "".join(head).strip():
        return
    hinted = re.findall(r'^"?sep=([^"\n])"?$', head[0])
    skipped, separator = max(
        itertools.product(range(len(head)), (usual, ",", "\t", ";", "|", *hinted)),
        key=lambda candidate: (*headers.score(_split(head[candidate[0]], candidate[1]), columns), -candidate[0]),
    )
    above = [_split(text, separator) for text in head[: skipped + 1]]
    if not one_header:
        skipped = headers.find_first(name, above, skipped, columns)
    lines = iter(_Records(name, itertools.chain(head[skipped:], texts), skipped, separator, one_header))
    if (first := next(lines)).fault:
        raise InputError(f"{first.place}: {first.fault}")
    header = Header(name, first.cells, columns)
    if one_header:
        rows = (line for line in lines if line.cells != header.cells and any(map(str.strip, line.cells)))
        yield from map(header.cells_of, rows)
    else:
        yield from headers.rows_under(header, above[:skipped], lines, columns)


class _Records:
    """What the csv module makes of the lines, from the header on."""

    def __init__(self, name: str, texts: Iterator[str], skipped: int, separator: str, keep_boms: bool) -> None:
        self._name, self._skipped, self._separator, self._keep_boms = name, skipped, separator, keep_boms
        self._header = next(texts).removeprefix(BOM)
        self._texts = itertools.chain([self._header], texts)
        self._taken: list[str] = []
        """The lines of the record that is being read."""

    def _taking(self) -> Iterator[str]:
        for text in self._texts:
            self._taken.append(text)
            yield text if self._keep_boms or len(self._taken) > 1 else text.lstrip(BOM)

    def _reader(self, texts: Iterable[str]) -> Iterator[list[str]]:
        # Spaces after a separator are layout only if the header has them too; otherwise they indent a text.
        padded = f"{self._separator} " in self._header
        return csv.reader(texts, delimiter=self._separator, skipinitialspace=padded, strict=True)

    def __iter__(self) -> Iterator[Line]:
        reader, taken, number = self._reader(self._taking()), self._taken, self._skipped + 1
        header: Sequence[str] = ()
        while True:
            place, fault = f"{self._name}, line {number}", ""
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                cells = list(taken)
                fault = f"{error}. The file is cut short, or a quote inside a text is not doubled."
            header = header or cells
            if len(taken) > 1 and self._separator == "\t" and _looks_like_rows(cells, len(header)):
                fault = fault or OPEN_QUOTE
            if (fault or len(cells) > len(header) or len(header) == 1) and (row := self._before_header()):
                yield from (Line(place, row), Line(place, header, begins_file=True))
            elif self._keep_boms or self._separator != "|" or not _MARKDOWN_RULE.fullmatch(taken[0]):
                is_hint = "sep=" in taken[0][:5] and headers.is_separator_hint(taken[0])
                yield Line(place, cells, is_hint or taken[0][0] == BOM, fault, len(header) == 1 and cells == [""])
            number += len(taken)
            taken.clear()

    def _before_header(self) -> list[str] | None:
        """The last row of a file with no line end, if `cat` has put the next file's header on its line."""
        text, header = "".join(self._taken).removeprefix(BOM).rstrip("\n"), self._header.rstrip("\n")
        if self._keep_boms or not text.endswith(header) or not (row := text.removesuffix(header)):
            return None
        # A header may have one more column before the same ones.
        if row.endswith(self._separator) and row.count(self._separator) == 1:
            return None
        # In one column, a text may just end in the column's name.
        if self._separator not in header and not (row.endswith(BOM) or ("_" in header and row[-1].strip())):
            return None
        try:
            cells = next(self._reader([row.removesuffix(BOM)]))
        except csv.Error:
            return None
        return cells if len(cells) == len(_split(header, self._separator)) else None
