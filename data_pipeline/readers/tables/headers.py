"""Rows under a header, in CSV or a sheet. A title may stand above it, and more tables below, each with its own."""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from unicodedata import normalize

from data_pipeline.core.errors import InputError
from data_pipeline.readers.tables.columns import Column, PlacedCells, choose, loose, wanted_names
from data_pipeline.readers.tables.text import BOM

SEARCH_LINES = 30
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
    is_quoted_blank: bool = False
    """As pandas writes an empty cell of a table with one column."""

    @property
    def is_empty(self) -> bool:
        return not (self.fault or self.is_quoted_blank or any(map(str.strip, self.cells)))


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _shape(cells: Sequence[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell.strip()]


def _named(cells: Sequence[str], wanted: set[str]) -> int:
    return len(wanted & {loose(cell.strip(' "')) for cell in cells})


def score(cells: Sequence[str], columns: Mapping[str, Column]) -> tuple[int, int]:
    """The header is the first line with the highest score."""
    return _named(cells, wanted_names(columns)), min(len(_filled(cells)), 2)


def find_first(name: str, head: Sequence[Sequence[str]], best: int, columns: Mapping[str, Column]) -> int:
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
        self.width = max(_shape(cells), default=0) + 1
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
            is_likely = len(cell) <= self._longest and cell.lstrip()[:2].lower() in self._starts
            if is_likely and loose(cell) in self._words:
                shared = self._names.intersection(map(loose, line.cells))
                return line.begins_file or (len(shared) >= min(2, len(self._names)) and not self._is_row(line))
        return line.cells == self.cells

    def _is_row(self, line: Line) -> bool:
        """It is as wide, and has a value in place of a name that is used: its texts only happen to be names."""
        if len(line.cells) != len(self.cells):
            return False
        absent = self._used - set(map(loose, line.cells))
        values = (line.cells[index] for index in self.chosen.values() if loose(self.cells[index]) in absent)
        return any(not re.fullmatch(r"[^\W\d][^\W\d]++(?:[ _-]\w++)*+", value.strip()) for value in values)

    def is_within(self, text: str) -> bool:
        return len(self._used) > 1 and all(name in loose(text[-4096:]) for name in self._used)

    def followed_by(self, line: Line, columns: Mapping[str, Column]) -> "Header":
        if not self._used <= set(map(loose, line.cells)) and self.is_within(" ".join(line.cells)):
            raise InputError(f"{line.place}: {SECOND_HEADER}")
        later = Header(line.place, line.cells, columns)
        if ("id" in self.chosen) != ("id" in later.chosen):
            raise InputError(f"{line.place}: a second header begins a table, and only one of the two has ids.")
        return later

    def cells_of(self, line: Line) -> PlacedCells:
        cells, fault = line.cells, line.fault
        if len(cells) != self.width and (len(cells) < self.width or _filled(cells[len(self.cells) :])):
            fault = fault or (
                f"{len(cells)} cells under a header of {self.width}, the first of them {cells[0][:30]!r}. "
                "It is no row, or is cut short, or a text that holds the separator is not in quotes."
            )
        if fault:
            raise InputError(f"{line.place}: {SECOND_HEADER if self.is_within(' '.join(cells)) else fault}")
        return line.place, {role: cells[index] for role, index in self.chosen.items()}


def rows_under(
    header: Header, title: Iterable[Sequence[str]], lines: Iterable[Line], columns: Mapping[str, Column]
) -> Iterator[PlacedCells]:
    """Lines wait until no later header can show them to be its title."""
    first_title = [cells for cells in title if _filled(cells) and not is_separator_hint(cells[0])]
    waiting: deque[Line] = deque()
    after_gap = False
    for line in lines:
        if not line.fault and header.is_repeated_by(line):
            rows = list(waiting)
            rows = rows if line.begins_file else _without_title(rows, first_title, header, after_gap)
            yield from (header.cells_of(row) for row in rows if not row.is_empty)
            waiting.clear()
            header = header.followed_by(line, columns)
        elif not (after_gap := line.is_empty) or line.begins_file:
            waiting.append(line)
            if len(waiting) > SEARCH_LINES:
                row = waiting.popleft()
                if not (row.begins_file and row.is_empty):
                    yield header.cells_of(row)
    yield from (header.cells_of(row) for row in waiting if not row.is_empty)


def is_separator_hint(text: str) -> bool:
    return bool(re.fullmatch(r'"?sep=.?"?[,;\t|]*\s*', text))


def _without_title(
    lines: list[Line], first_title: Sequence[Sequence[str]], header: Header, after_gap: bool
) -> list[Line]:
    """The lines above a later header, less its title."""
    if starts := [index for index, line in enumerate(lines) if line.begins_file]:
        title = lines[starts[-1] :]
        # Lines as wide as the table may be the rows of a file with no header.
        if all(len(_filled(line.cells)) < max(header.width, 2) for line in title):
            return lines[: starts[-1]]
    last = [line.cells for line in lines[-len(first_title) :]]
    if first_title and list(map(_shape, last)) == list(map(_shape, first_title)):
        if last == first_title or all(len(_filled(cells)) < header.width for cells in last):
            return lines[: -len(first_title)]
    elif not (starts or (lines and _may_be_a_title(lines[-1].cells, first_title, header, after_gap))):
        return lines
    raise InputError(
        f"{lines[-1].place}: a second header follows, and this line could be its title or a row. "
        "Remove the title, or that header."
    )


def _may_be_a_title(
    cells: Sequence[str], first_title: Sequence[Sequence[str]], header: Header, after_gap: bool
) -> bool:
    """Alone on its line, short and set off by an empty one, or glued to a last row with no line end."""
    beginnings = tuple(_filled(first_title[0])[:1] if first_title else ())
    is_glued = any(BOM in cell or cell.endswith(beginnings) for cell in cells)
    is_short = bool(_filled(cells[:1])) and _shape(cells)[-1] + 1 < header.width
    return is_glued or (is_short and (after_gap or _shape(cells) == [0]))
