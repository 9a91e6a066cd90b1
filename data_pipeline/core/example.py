"""What a family makes of a record."""

from dataclasses import dataclass, field
from typing import Any, Literal

Record = dict[str, Any]
"""A row of raw text: `id`, `source`, `target` and the family's own fields. In `prepare` it has its `split` too."""
Row = dict[str, Any]
"""A stored example: the fields of `Example` and the family's own columns."""
LOST = "lost:"
"""Begins a note that names a character which the tokenizer cannot spell."""

FieldKind = Literal["text", "list"]
"""A family's record field holds a text or a list of texts."""

PAIR_FIELDS: dict[str, FieldKind] = {"header": "text", "level": "text", "topic": "text"}
"""Those of a Lean statement with its English."""


@dataclass
class Example:
    id: str
    source: str
    reference: str
    source_tokens: int
    target_tokens: int
    columns: Row
    notes: list[str] = field(default_factory=list)
    """What happened to the row, such as `target_truncated`. The manifest counts each note."""
    unwritable: str = ""
    """The symbols of its answer that the tokenizer cannot write. A run is refused if many answers have some."""
    part_of: str | None = None
    """The id of its record, if that gave several examples."""

    def row(self) -> Row:
        return {
            "id": self.id,
            "source": self.source,
            "reference": self.reference,
            "source_tokens": self.source_tokens,
            "target_tokens": self.target_tokens,
            **self.columns,
        }


@dataclass
class Dropped:
    id: str
    reason: str
    listed: bool = True
    """If not, the manifest only counts it."""
    tokens: int | None = None
    """Its length, if it is too long for the window. The manifest then tells which window would fit."""
