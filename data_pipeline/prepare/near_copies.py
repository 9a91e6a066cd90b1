"""Finds rows whose texts are nearly the same, in time that grows in step with their number.

MinHash proposes pairs, and their edit distance decides. So what is found is a near copy, and a few are missed.
"""

import itertools
from array import array
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from rapidfuzz.distance import Indel
from rapidfuzz.process import cpdist

from data_pipeline.core.shards import Indices
from data_pipeline.prepare.splits import Mask, components

COMPARED_CHARACTERS = 10_000
"""Of each side of a row, since an edit distance takes quadratic time."""
SHINGLE_BYTES = 5
HASHES = 96
# Texts are sorted by 8 hashes in a row, from every fourth on. Alike texts are neighbours in some of these orders.
ORDERS = range(0, HASHES, 4)
LEAST_AGREEMENT = 0.5
MOST_DIFFERING_BITS = 28
"""Half of the hashes that differ, which are 48 at most, agree in a bit by chance."""
NEIGHBOURS = 8
CHARACTER_KINDS = 32
BYTES_AT_ONCE, PAIRS_AT_ONCE = 1 << 18, 1 << 13

Signatures = npt.NDArray[np.uint8]
Keys = npt.NDArray[np.uint64]


def _signatures(texts: list[bytes]) -> Signatures:
    from rensa import RMinHash  # the light install lacks it, and reads rows for `submit`

    margin = bytes(SHINGLE_BYTES - 1)  # so that no shingle reaches from one text into the next
    joined = margin + (2 * margin).join(texts) + margin
    words = np.ndarray(len(joined), "<u8", joined + bytes(8), strides=(1,))
    shingles = words & np.uint64((1 << 8 * SHINGLE_BYTES) - 1)
    offsets = np.cumsum([0, *(len(text) + 2 * len(margin) for text in texts)], dtype=np.uint64)
    hashes = RMinHash.digest_matrix_from_flat_token_hashes(shingles, offsets, HASHES, 0).to_rows()
    # The low byte of a hash is enough to tell whether two agree.
    return np.fromiter(itertools.chain.from_iterable(hashes), np.uint32).astype(np.uint8).reshape(-1, HASHES)


def _character_counts(texts: list[bytes]) -> Signatures:
    """Of each kind, which a character's first byte decides, up to 255. One edit moves one count by 1."""
    joined = np.frombuffer(b"".join(texts), np.uint8)
    firsts = np.repeat(np.arange(len(texts)) * CHARACTER_KINDS, list(map(len, texts)))
    kinds = (firsts + joined % CHARACTER_KINDS)[joined >> 6 != 2]
    return np.bincount(kinds, minlength=len(texts) * CHARACTER_KINDS).clip(max=255).astype(np.uint8)


class NearCopies:
    """Texts on disk, and their signatures in memory. Add every text, then ask."""

    def __init__(self, file: Path, similarity: float) -> None:
        self._file, self._similarity = file, similarity
        self._ends, self._lengths = array("q", [1]), array("q")
        self._waiting: list[bytes] = []
        self._hashes, self._counts = bytearray(), bytearray()
        self._written = file.write_bytes(b" ")  # an empty file cannot be mapped

    def add(self, source: str, target: str) -> int:
        """Returns the number by which the row is known."""
        source, target = (normalize("NFC", side)[:COMPARED_CHARACTERS] for side in (source, target))
        text = " ".join(f"{source} {target}".split())
        self._waiting.append(encoded := text.encode())
        self._ends.append(self._ends[-1] + len(encoded))
        self._lengths.append(len(text))
        if self._ends[-1] - self._written >= BYTES_AT_ONCE:
            self._write()
        return len(self._lengths) - 1

    def _write(self) -> None:
        with self._file.open("ab") as file:
            self._written += file.write(b"".join(self._waiting))
        if self._waiting:
            self._hashes += _signatures(self._waiting).tobytes()
            self._counts += _character_counts(self._waiting).tobytes()
        self._waiting = []

    @cached_property
    def _stored(self) -> tuple[pa.Array, Signatures]:
        self._write()
        with pa.memory_map(str(self._file)) as mapped:
            texts = pa.LargeStringArray.from_buffers(
                len(self._lengths), pa.py_buffer(self._ends), mapped.read_buffer()
            )
        return texts, np.frombuffer(self._hashes, np.uint8).reshape(-1, HASHES)

    def _orders(self, rows: Indices) -> Iterator[tuple[Keys, Indices]]:
        """For each order, the sorted keys and their places in `rows`."""
        quarters = self._stored[1].view(">u4")
        columns = (quarters[:, at // 4 % quarters.shape[1]].astype(np.uint32)[rows] for at in (*ORDERS, HASHES))
        for first, second in itertools.pairwise(columns):
            keys = first.astype(np.uint64) << np.uint64(32) | second
            order = np.argsort(keys)
            keys = keys[order]
            # Equal keys go in the rows' order. Two vectorised sorts are far quicker than one stable one.
            ranks = np.cumsum(np.diff(keys, prepend=keys[:1]) != 0)
            yield keys, np.sort(ranks << 32 | order) & 0xFFFFFFFF

    @cached_property
    def _sketches(self) -> npt.NDArray[np.uint64]:
        """One bit of each hash, in two words. Most pairs are ruled out by these, which stay in the cache."""
        signatures = self._stored[1]
        sketches = np.zeros((len(signatures), 16), np.uint8)
        for start in range(0, len(signatures), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            sketches[part, : HASHES // 8] = np.packbits(signatures[part] & 1, axis=1)
        return sketches.view(np.uint64)

    def _are_near(self, ours: Indices, theirs: Indices) -> Mask:
        (texts, signatures), lengths = self._stored, np.frombuffer(self._lengths, np.int64)
        counts = np.frombuffer(self._counts, np.uint8).reshape(-1, CHARACTER_KINDS)
        near = np.zeros(len(ours), bool)
        differing = np.bitwise_count(self._sketches.take(ours, 0) ^ self._sketches.take(theirs, 0))
        plausible = np.flatnonzero(differing[:, 0] + differing[:, 1] <= MOST_DIFFERING_BITS)
        for start in range(0, len(plausible), PAIRS_AT_ONCE):
            pairs = plausible[start : start + PAIRS_AT_ONCE]
            a, b = ours[pairs], theirs[pairs]
            # Rows that share one side are many in a large corpus, and pass every test of hashes.
            of_a, of_b = counts.take(a, 0), counts.take(b, 0)
            least_edits = (np.maximum(of_a, of_b) - np.minimum(of_a, of_b)).sum(1, np.uint16)
            sizes = lengths[a], lengths[b]
            allowed = (1 - self._similarity) * np.add(*sizes) + 0.5
            likely = np.flatnonzero(np.maximum(least_edits, np.abs(np.subtract(*sizes))) <= allowed)
            agreeing = (signatures.take(a[likely], 0) == signatures.take(b[likely], 0)).sum(1, np.uint8)
            likely = likely[agreeing >= LEAST_AGREEMENT * HASHES]
            sides = (texts.take(side[likely]).to_pylist() for side in (a, b))
            near[pairs[likely]] = (
                cpdist(*sides, scorer=Indel.normalized_similarity, score_cutoff=self._similarity) > 0
            )
        return near

    def chains(self, rows: Indices) -> Indices:
        """A label for each row, shared by those that a chain of near copies links. Ties go by the rows' order."""
        labels = np.arange(len(rows))
        for keys, order in self._orders(rows):
            alike = np.flatnonzero(_begin_alike(keys[:-1], keys[1:]))
            unlinked = alike[labels[order[alike]] != labels[order[alike + 1]]]
            ours, theirs = order[unlinked], order[unlinked + 1]
            near = self._are_near(rows[ours], rows[theirs])
            labels = components(len(rows), labels[ours[near]], labels[theirs[near]])[labels]
        return labels

    def find(self, rows: Indices, among: Indices) -> Mask:
        """Which rows have a near copy in `among`."""
        found = np.zeros(len(rows), bool)
        if not (len(rows) and len(among)):
            return found
        for (ours, asked), (theirs, order) in zip(self._orders(rows), self._orders(among), strict=True):
            places = np.searchsorted(theirs, ours)
            for step in range(-NEIGHBOURS, NEIGHBOURS):
                others = (places + step).clip(0, len(among) - 1)
                open_pairs = np.flatnonzero(_begin_alike(ours, theirs[others]) & ~found[asked])
                asking = asked[open_pairs]
                found[asking] = self._are_near(rows[asking], among[order[others[open_pairs]]])
        return found


def _begin_alike(ours: Keys, theirs: Keys) -> Mask:
    """In three hashes."""
    return np.asarray((ours ^ theirs) >> np.uint64(40) == 0)
