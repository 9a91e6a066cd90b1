"""Which rows of a file must share a split. It goes by the cells as they were read, so every family agrees."""

import re
from array import array
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from data_pipeline.core.hashing import fingerprint
from data_pipeline.languages.lean.statement import canonical
from data_pipeline.languages.lean.text import doc_text
from data_pipeline.prepare.near_copies import NearCopies
from data_pipeline.prepare.splits import Fingerprints, Mask, components, least_of_each, linked_rows
from data_pipeline.readers.reader import is_distinctive

MOST_SOURCES = 100
"""A group with more would swamp a test set."""
_LEAN_THEOREM = re.compile(r"^(?:(?:theorem|lemma) [^\s:]++|example)\s*+[(\[{⦃:]", re.MULTILINE)


class Groups(NamedTuple):
    keys: Fingerprints
    """For each row, the least fingerprint of a source in its group."""
    oversized: Mask
    """The rows of groups that were too large to hold out whole."""


def _spelling(text: str) -> str | None:
    """Another text, if that is shared by more spellings of the same statement."""
    if _LEAN_THEOREM.search(text):
        return canonical(text)
    return doc_text(text) if text.lstrip().startswith("/--") else None


class Grouping:
    def __init__(self, near_copies: NearCopies | None) -> None:
        self._near_copies, self._numbers = near_copies, array("Q")

    def add(self, source: str, target: str, text_number: int) -> int:
        """Returns the row's place in `groups()`. `text_number` is its number among the near copies."""
        source, target = (normalize("NFC", text) for text in (source if source.strip() else target, target))
        own = fingerprint(source), fingerprint(target)
        first, second = map(_spelling, (source, target))
        by_source = own[0] if first is None else fingerprint(first)
        as_it_stands = own[1] if is_distinctive(target) else by_source
        by_target = as_it_stands if second is None else fingerprint(second)
        self._numbers.extend((own[0], (own[0] + 3 * own[1]) % 2**64, by_source, by_target, text_number))
        return len(self._numbers) // 5 - 1

    def groups(self) -> Groups:
        table = np.frombuffer(self._numbers, np.uint64).reshape(-1, 5).T
        sources, contents, links, texts = table[0], table[1], table[2:4], table[4].astype(np.int64)
        widest_first = [labels := linked_rows(links)]
        if self._near_copies:
            # Each distinct row once, and in an order that the file's does not change.
            distinct = np.unique(contents, return_index=True)[1]
            chains = self._near_copies.chains(texts[distinct])
            first = distinct[np.unique(chains, return_index=True)[1]]
            widest_first.insert(0, components(len(labels), labels[distinct], labels[first[chains]])[labels])
        each_source = np.unique(links[0], return_index=True)[1]
        most = min(MOST_SOURCES, max(1, len(each_source) / 2))
        # Each row takes the widest of its groups that is not too large, or else its source alone.
        keys = sources
        for labels in reversed(widest_first):
            oversized = np.bincount(labels[each_source])[labels] > most
            keys = np.where(oversized, keys, least_of_each(sources, labels))
        return Groups(keys, oversized)
