"""Rows under a header, in CSV or a sheet. A title may stand above it, and more tables below, each with its own."""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from unicodedata import normalize

from data_pipeline.errors import InputError
from data_pipeline.tables.columns import Column, PlacedCells, choose, loose, wanted_names
from data_pipeline.tables.text import BOM

HEADER_SEARCH_LINES = 30
SECOND_HEADER = (
    "It holds a second header: files were joined with no line end between them, or differ in separator."
)


@dataclass(slots=True)
class Line:
    place: str
    cells: Sequence[str]
    begins_file: bool = False
    """Whether a BOM or Excel's `sep=` shows that another file begins here."""
    fault: str = ""
    """Why it is no row, if it is not."""


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _named(cells: Sequence[str], wanted: set[str]) -> int:
    return len(wanted & {loose(cell.strip(' "')) for cell in cells})


def merit(cells: Sequence[str], columns: Mapping[str, Column]) -> tuple[int, int]:
    """The header is the first line of the most merit."""
    return _named(cells, wanted_names(columns)), min(len(_filled(cells)), 2)


def first_header(name: str, head: Sequence[Sequence[str]], best: int, columns: Mapping[str, Column]) -> int:
    """Where the first table begins. What stands above the best header is a title, unless it is a table too."""
    wanted, width = wanted_names(columns), len(_filled(head[best]))
    for index, (cells, below) in enumerate(itertools.pairwise(head[:best])):
        if _named(cells, wanted) >= 2 and len(cells) == len(below) and len(_filled(below)) >= 2:
            return index
    if width > 2 and best >= 2 and all(len(_filled(cells)) == width for cells in head[best - 2 : best]):
        raise InputError(f"{name}: what stands above the header looks like rows. Move the header to the top.")
    return best


class Header:
    def __init__(self, place: str, cells: Sequence[str], columns: Mapping[str, Column]) -> None:
        self.cells, self.chosen = cells, choose(place, cells, columns)
        self.width = max(index for index, cell in enumerate(cells) if cell.strip()) + 1
        self._names = set(map(loose, _filled(cells)))
        self._used = {loose(cells[index]) for index in self.chosen.values()}
        # Columns named 0 or A would be found again in ordinary rows.
        self._words = {name for name in self._used if len(name) > 1 and not name.isdigit()}
        # Every cell is tried, and `loose` is slow.
        self._longest = 2 * max(map(len, self._words), default=0)
        self._starts = {normalize(form, name)[:2] for name in self._words for form in ("NFC", "NFD")}

    def is_repeated_by(self, line: Line) -> bool:
        """In any order, and with more columns or fewer."""
        for cell in line.cells:
            if (
                len(cell) <= self._longest
                and cell.lstrip()[:2].lower() in self._starts
                and loose(cell) in self._words
            ):
                shared = self._names.intersection(map(loose, line.cells))
                return line.begins_file or len(shared) >= min(2, len(self._names))
        return line.cells == self.cells

    def is_within(self, text: str) -> bool:
        return len(self._used) > 1 and all(name in loose(text[-4096:]) for name in self._used)

    def cells_of(self, line: Line) -> PlacedCells:
        cells, fault = line.cells, line.fault
        if len(cells) != self.width and (len(cells) < self.width or _filled(cells[len(self.cells) :])):
            fault = fault or (
                f"{len(cells)} cells under a header of {self.width}. "
                "The row is cut short, or a text that holds the separator is not in quotes."
            )
        if fault:
            raise InputError(f"{line.place}: {SECOND_HEADER if self.is_within(' '.join(cells)) else fault}")
        return line.place, {role: cells[index] for role, index in self.chosen.items()}


def rows_under(
    header: Header, title: Iterable[Sequence[str]], lines: Iterable[Line], columns: Mapping[str, Column]
) -> Iterator[PlacedCells]:
    """Lines wait until no later header can show them to be its title."""
    first_title = [filled for cells in title if (filled := _filled(cells)) and not is_separator_hint(cells[0])]
    waiting: deque[Line] = deque()
    for line in lines:
        if not line.fault and header.is_repeated_by(line):
            rows = list(waiting) if line.begins_file else _without_title(list(waiting), first_title, header)
            yield from (header.cells_of(row) for row in rows if row.fault or _filled(row.cells))
            waiting.clear()
            earlier, header = header, Header(line.place, line.cells, columns)
            if ("id" in earlier.chosen) != ("id" in header.chosen):
                raise InputError(f"{line.place}: a second header begins a table, and only one of the two has ids.")
        elif line.begins_file or line.fault or any(map(str.strip, line.cells)):
            waiting.append(line)
            if len(waiting) > HEADER_SEARCH_LINES and ((row := waiting.popleft()).fault or any(row.cells)):
                yield header.cells_of(row)
    yield from (header.cells_of(row) for row in waiting if row.fault or _filled(row.cells))


def is_separator_hint(text: str) -> bool:
    return bool(re.fullmatch(r'"?sep=.?"?[,;\t|]*\s*', text))


def _without_title(lines: list[Line], first_title: Sequence[list[str]], header: Header) -> list[Line]:
    """The lines above a later header, less its title."""
    if starts := [index for index, line in enumerate(lines) if line.begins_file]:
        title = lines[starts[-1] :]
        # A file with no header of its own has rows there.
        if all(len(_filled(line.cells)) < max(header.width, 2) for line in title):
            return lines[: starts[-1]]
    filled = [_filled(line.cells) for line in lines[-len(first_title) :]] if first_title else []
    if first_title and list(map(len, filled)) == list(map(len, first_title)):
        if filled == first_title or max(map(len, filled)) < header.width:
            return lines[: -len(first_title)]
    elif not lines or not _may_be_a_title(_filled(lines[-1].cells), first_title, header):
        return lines
    raise InputError(
        f"{lines[-1].place}: a second header follows, and this line could be its title or a row. "
        "Remove the title, or that header."
    )


def _may_be_a_title(cells: Sequence[str], first_title: Sequence[list[str]], header: Header) -> bool:
    """Alone on its line, or glued to the last row of a file that had no line end."""
    is_glued = any(BOM in cell or (first_title and cell.endswith(first_title[0][0])) for cell in cells)
    return is_glued or len(cells) == 1 < header.width
