"""What ten times the rows cost the search for near copies, and how many of them it finds.

To make a million rows, each joins the end of a real Mizar theorem to the end of another's formula. Every fifth is
an earlier row with two characters changed. The time is the processor's, without imports.
"""

import argparse
import functools
import gzip
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

from benchmarks.rounds import apart, corpus, markdown
from data_pipeline.core.shards import Indices
from data_pipeline.prepare.near_copies import NearCopies
from data_pipeline.prepare.splits import Mask

MOST_TIME, SIMILARITY = 12, 0.95
SIDE_CHARACTERS, COMPARED_ROWS = 120, 200


def _pairs(count: int) -> Iterator[tuple[str, str]]:
    with gzip.open(corpus("mizar/mizar_tptp.jsonl.gz")) as lines:
        real = [(row["mizar"], row["tptp"]) for row in map(json.loads, lines)]

    def made(number: int) -> tuple[str, str]:
        first, second = random.Random(number).sample(real, 2)
        return first[0][-SIDE_CHARACTERS:], second[1][-SIDE_CHARACTERS:]

    rng = random.Random(0)
    for number in range(count):
        source, target = made(number if number % 5 < 4 else rng.randrange(number))
        if number % 5 == 4:
            places = rng.randrange(len(source)), rng.randrange(len(target))
            source, target = (
                f"{text[:at]}#{text[at + 1 :]}" for text, at in zip((source, target), places, strict=True)
            )
        yield source, target


def _search(pairs: list[tuple[str, str]], held_out: Indices, training: Indices) -> Mask:
    """As `prepare` does for a split that it makes: it groups all rows, then looks for those that it missed."""
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        index = NearCopies(Path(scratch, "texts"), SIMILARITY)
        index.chains(np.array([index.add(*pair) for pair in pairs]))
        return index.find(held_out, training)


def _measured(count: int, compared: int) -> tuple[float, str]:
    """The seconds, and how many near copies of `compared` rows are found, of those that there are."""
    pairs = list(_pairs(count))
    held_out, training = np.split(np.random.default_rng(0).permutation(count), [count // 10])
    _search(pairs[:1000], np.arange(100), np.arange(100, 1000))  # for the imports
    began = time.process_time()
    found = _search(pairs, held_out, training)
    seconds = time.process_time() - began
    asked, among = ([" ".join(" ".join(pairs[row]).split()) for row in side] for side in (held_out, training))
    near = functools.partial(process.extractOne, scorer=Indel.normalized_similarity, score_cutoff=SIMILARITY)
    true = sum(near(text, among) is not None for text in asked[:compared])
    return seconds, f"{found[:compared].sum()} of {true}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="The larger size.")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    sizes = arguments.rows // 10, arguments.rows
    rounds = [
        [apart(functools.partial(_measured, size, 0 if number else COMPARED_ROWS)) for size in sizes]
        for number in range(arguments.rounds)
    ]
    ratios = [large[0] / small[0] for small, large in rounds]
    lines = [
        [f"{size:,}", f"{statistics.median(seconds for seconds, _ in runs):.1f}", runs[0][1]]
        for size, runs in zip(sizes, zip(*rounds, strict=True), strict=True)
    ]
    print(markdown(["Rows", "Seconds", f"Near copies found among {COMPARED_ROWS} rows"], lines))
    print(f"{statistics.median(ratios):.1f} times as long ({min(ratios):.1f} to {max(ratios):.1f}).")
    sys.exit(statistics.median(ratios) > MOST_TIME)


if __name__ == "__main__":
    main()
