"""Ids for tables whose names repeat, as those of theorems do."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from data_pipeline.core.hashing import fingerprint
from data_pipeline.readers.reader import TableRow
from data_pipeline.readers.tables import as_text

REPEATED = "it repeats an earlier row's id and texts, as a row for each tactic does"


def with_unique_ids(rows: Iterable[TableRow], texts: Callable[[TableRow], Iterable[str]]) -> Iterator[TableRow]:
    """The second row of an id is `ID#2`, or is marked as dropped if it has the same `texts` too."""
    seen: set[int] = set()
    uses: Counter[str] = Counter()
    for number, row in enumerate(rows, start=1):
        own_id = as_text(row.cells.get("id"), row.place, "id").strip()
        whole = fingerprint(own_id, *texts(row))
        row.cells["id"] = unique = own_id or str(number)
        if own_id and whole in seen:
            row.dropped = REPEATED
        else:
            seen.add(whole)
            stem = unique
            if unique in uses:
                row.notes.append("id_renamed")
            while unique in uses:
                uses[stem] += 1
                row.cells["id"] = unique = f"{stem}#{uses[stem]}"
            uses[unique] = 1
        yield row
