"""Which rows belong together, and so are resampled together."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from data_pipeline.readers.tables import Cells

LINKING_COLUMNS = ("source", "proof", "pair", "copy_group")
"""Proofs of one theorem, steps of one proof, both directions of one pair, and near copies."""


class Groups:
    """Rows are in one group if a chain of shared values joins them, in any system."""

    def __init__(self) -> None:
        self._links: set[tuple[str, str]] = set()
        self.columns: set[str] = set()
        """Those in which some rows share a value."""

    def names(self, ids: Sequence[str]) -> list[str]:
        """For each row the least id in its group, so that the order of a file changes nothing."""
        from scipy import sparse

        number = {row: index for index, row in enumerate(sorted(ids))}
        ends = np.array([(number[row], number[other]) for row, other in self._links]).T
        graph = sparse.coo_array((np.ones(len(self._links)), tuple(ends)), shape=(len(ids), len(ids)))
        components = sparse.csgraph.connected_components(graph, directed=False)[1].tolist()
        least: dict[int, str] = {}
        for row, component in zip(number, components, strict=True):
            least.setdefault(component, row)
        return [least[components[number[row]]] for row in ids]

    def join(self, column: str, ids: Sequence[str], values: Sequence[Any]) -> None:
        """A value of None joins nothing."""
        first: dict[Any, str] = {}
        for row, value in zip(ids, values, strict=True):
            if value is not None and (other := first.setdefault(value, row)) != row:
                self._links.add((row, other))
                self.columns.add(column)

    def join_system(self, rows: Mapping[str, Cells], is_run: bool) -> None:
        for column in LINKING_COLUMNS:
            values = [_link_in(cells, column) for cells in rows.values()]
            # In a file, one value throughout is a label of the file, such as its data set's name.
            if is_run or column in ("pair", "copy_group") or len(set(values)) > 1:
                self.join(column, list(rows), values)


def _link_in(cells: Cells, column: str) -> int | None:
    if column == "pair" and _link(cells.get("column direction", cells.get("direction"))) is None:
        return None  # with no direction, a `pair` may as well be one of languages
    return _link(cells.get(f"link {column}"))


def _link(cell: Any) -> int | None:
    """What rows must share, whatever its spacing and composition. None for an empty cell."""
    text = "" if cell is None else " ".join(unicodedata.normalize("NFC", str(cell)).split())
    return None if text in ("", "nan", "<NA>") else hash(text)  # the last two are gaps, to pandas
