"""What preparing reports about the data. A run keeps it as `data.json`."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict


class SourceReport(TypedDict):
    key: str
    sha256: str
    rows: int
    synthetic: bool
    notes: dict[str, int]
    unlisted: dict[str, int]
    """By reason, the dropped rows beyond those that are listed."""
    built: NotRequired[Mapping[str, object]]
    path: NotRequired[str]
    unread: NotRequired[list[str]]


class Copies(TypedDict):
    rows: int
    ids: list[str]


class Leakage(Copies):
    same_target: int
    dropped: bool
    target_only: NotRequired[int]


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


CorpusReport = TypedDict("CorpusReport", {"from": str, "pages": int, "in_training": int, "without_text": int})


class Manifest(TypedDict):
    sources: list[SourceReport]
    splits: dict[str, SplitReport]
    dropped: list[dict[str, str]]
    members: NotRequired[str]
    """A hash of which rows each split has."""
    corpus: NotRequired[CorpusReport | None]
    vocabulary: NotRequired[int]
