"""What preparing reports about the data. A run keeps it as `data.json`."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from data_pipeline.core.errors import some_of
from data_pipeline.readers.reader import Layout

FEW = 0.03
"""Beyond this share, rows that the window drops are reported, and answers that cannot be written are refused."""


class SourceReport(TypedDict):
    key: str
    sha256: str
    rows: int
    synthetic: bool
    notes: dict[str, int]
    unlisted: dict[str, int]
    """By reason, the dropped rows beyond those that are listed."""
    built: NotRequired[Mapping[str, object]]
    layouts: NotRequired[list[Layout]]
    first_noted: NotRequired[dict[str, str]]
    """For each note, the place of its first row."""
    path: NotRequired[str]
    unread: NotRequired[list[str]]


class Copies(TypedDict):
    rows: int
    ids: list[str]


class Leakage(Copies):
    same_target: int
    dropped: bool
    target_only: NotRequired[int]


class TooLong(TypedDict):
    """The rows that the window drops, and the lengths that would fit 99% of all rows, and all."""

    rows: int
    fits_most: int
    fits_all: int
    context_length: int | None


class Unwritable(TypedDict):
    """The answers with symbols that the tokenizer cannot write. `first` has those symbols by a row's id."""

    rows: int
    first: dict[str, str]


class SplitReport(TypedDict, total=False):
    """The keys from `examples` on come with tokenizing."""

    fraction: float | None
    duplicates: int
    templated: bool
    leakage: Leakage
    near_copies: Copies | None
    also_in_valid: int
    records: int
    shards: int
    examples: int
    tokens: dict[str, dict[str, float]]
    notes: dict[str, int]
    lost_characters: dict[str, int]
    unlisted: dict[str, int]
    too_long: TooLong
    unwritable: Unwritable


CorpusReport = TypedDict("CorpusReport", {"from": str, "pages": int, "in_training": int, "without_text": int})


class Manifest(TypedDict):
    sources: list[SourceReport]
    splits: dict[str, SplitReport]
    dropped: list[dict[str, str]]
    members: NotRequired[str]
    """A hash of which rows each split has."""
    corpus: NotRequired[CorpusReport | None]
    vocabulary: NotRequired[int]


def layout_of(manifest: Manifest) -> Layout | None:
    """That of `data.path`, if the family works it out."""
    return next(iter(manifest["sources"][0].get("layouts", [])), None)


def unwritable_rows(found: list[Unwritable]) -> str:
    return some_of(
        [f"row {id} ({' '.join(symbols[:12])})" for own in found for id, symbols in own["first"].items()],
        3,
        sum(own["rows"] for own in found),
    )


def window_advice(found: TooLong) -> str:
    most, longest, context = found["fits_most"], found["fits_all"], found["context_length"]
    if context and most > context:
        return f"99% of the rows fit in {most:,} tokens, but the model's context length is {context:,}."
    if most == longest:
        return f"model.window={longest} fits them all."
    return f"model.window={most} fits 99% of the rows, and the longest has {longest:,} tokens."
