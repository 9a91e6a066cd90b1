"""Time and memory of `proofmill compare`, whole process against whole process.

References are real proofs from the corpora in PROOFMILL_CORPORA. Predictions are synthetic: each is its
reference with some words dropped and some replaced. Past the corpora's size, a row joins halves of two proofs.
"""

import argparse
import contextlib
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

CORPORA = ("proofwiki/proofwiki_relinked.json.gz", "stacks/naturalproofs_stacks_rebuilt.json.gz")
ERROR_RATES = (0.30, 0.31, 0.40)
PROOFMILL = str(Path(sys.executable).with_name("proofmill"))


def write_systems(folder: Path, rows: int, systems: int) -> list[str]:
    documents = (
        json.loads(gzip.decompress(Path(os.environ["PROOFMILL_CORPORA"], name).read_bytes())) for name in CORPORA
    )
    theorems = (theorem for document in documents for theorem in document["dataset"]["theorems"])
    proofs = sorted({"\n".join(proof["contents"]) for theorem in theorems for proof in theorem["proofs"]})
    rng = random.Random(0)
    references = dict.fromkeys(rng.sample(proofs, min(rows, len(proofs))))
    while len(references) < rows:
        first, second = rng.sample(proofs, 2)
        references[first[: len(first) // 2] + second[len(second) // 2 :]] = None
    words = " ".join(rng.sample(proofs, 500)).split()
    files = [folder / f"{rows}-{system}.jsonl" for system in range(systems)]
    for file, rate in zip(files, ERROR_RATES, strict=False):
        with file.open("w", encoding="utf-8") as stream:
            for number, reference in enumerate(references):
                tosses = ((word, rng.random()) for word in reference.split(" "))
                written = " ".join(
                    word if toss > rate else rng.choice(words) for word, toss in tosses if toss > 0.05
                )
                print(json.dumps({"id": number, "prediction": written, "reference": reference}), file=stream)
    print(f"{rows:,} distinct rows, {sum(map(len, references)) / rows:.0f} characters on average", flush=True)
    return list(map(str, files))


@dataclass
class Timed:
    seconds: float
    mebibytes: float
    """The peak of the resident memory of all its processes together."""
    printed: Any


def timed(*command: str) -> Timed:
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(
                    peak, sum(part.memory_info().rss for part in (process, *process.children(recursive=True)))
                )
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Timed(seconds, peak / 2**20, json.load(output))


def against_the_peer(folder: Path, rows: int, rounds: int) -> None:
    files = write_systems(folder, rows, 2)

    def ours(tokenizer: str) -> Timed:
        options = ["--metrics", "bleu,chrf,rouge_l,edit", "--resamples", "1000", "--tokenizer", tokenizer]
        return timed(PROOFMILL, "compare", *files, *options, "--json")

    # The peer has 13a tokens for BLEU and alnum tokens for the rest. Ours is timed on 13a, which has more of them.
    alnum = ours("alnum")
    for _ in range(rounds):
        mine, peer = ours("13a"), timed(sys.executable, "-m", "benchmarks.scoring_peer", *files)
        for metric, expected in peer.printed.items():
            found = (mine if metric in ("bleu", "chrf") else alnum).printed["systems"]
            if any(
                abs(found[file][metric]["value"] - value) > 1e-6
                for file, value in zip(files, expected, strict=True)
            ):
                sys.exit(f"{metric} differs from the peer's {expected}")
        print(
            f"proofmill {mine.seconds:.1f} s, {mine.mebibytes:.0f} MiB; peer {peer.seconds:.1f} s, "
            f"{peer.mebibytes:.0f} MiB; {peer.seconds / mine.seconds:.1f} times faster, with the same scores",
            flush=True,
        )


def scaling(folder: Path, rows: int) -> None:
    small = timed(PROOFMILL, "score", *write_systems(folder, 200, 1), "--json")
    print(f"score: {small.seconds:.2f} s")
    seconds = []
    for size in (rows // 10, rows):
        found = timed(PROOFMILL, "compare", *write_systems(folder, size, 3), "--json")
        print(f"compare of 3 systems: {found.seconds:.1f} s, {found.mebibytes:.0f} MiB", flush=True)
        seconds.append(found.seconds)
    print(f"10 times the rows took {seconds[1] / seconds[0]:.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["peer", "scaling"])
    parser.add_argument("--rows", type=int, help="by default 20,000 against the peer, and 100,000 for scaling")
    parser.add_argument("--rounds", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.what == "peer":
            against_the_peer(Path(scratch), given.rows or 20_000, given.rounds)
        else:
            scaling(Path(scratch), given.rows or 100_000)
