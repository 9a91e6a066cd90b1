"""Time and memory of `proofmill compare`, whole process against whole process.

References are real proofs from the corpora in PROOFMILL_CORPORA. Predictions are synthetic: each is its
reference with some words dropped and some replaced. Past the corpora's size, a row joins halves of two proofs.
"""

import argparse
import contextlib
import dataclasses
import functools
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.rounds import Comparison, Timing, alternate, corpus, table
from data_pipeline.core.storage import Location

CORPORA = ("proofwiki/proofwiki_relinked.json.gz", "stacks/naturalproofs_stacks_rebuilt.json.gz")
METRICS = ("bleu", "chrf", "rouge_l", "edit")
ERROR_RATES = (0.30, 0.31, 0.40)
PROOFMILL = str(Path(sys.executable).with_name("proofmill"))


def write_systems(folder: Path, rows: int, systems: int) -> list[str]:
    documents = (json.loads(gzip.decompress(corpus(name).read_bytes())) for name in CORPORA)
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
    print(f"{rows:,} distinct rows, {sum(map(len, references)) / rows:.0f} characters on average", file=sys.stderr)
    return list(map(str, files))


def timed(*command: str) -> Timing:
    """Start-up is not told apart. The memory is the peak of all its processes together."""
    with tempfile.TemporaryFile() as output:
        started, peak = time.time(), 0
        process = psutil.Popen(command, stdout=output)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(
                    peak, sum(part.memory_info().rss for part in (process, *process.children(recursive=True)))
                )
            time.sleep(0.05)
        ended = time.time()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Timing(started, ended, json.load(output), peak, whole_process=True)


def _ours(files: list[str]) -> Timing:
    """The peer has 13a tokens for BLEU and alnum tokens for the rest. Ours is timed on 13a, which has more."""
    command = PROOFMILL, "compare", *files, "--metrics", ",".join(METRICS), "--resamples", "1000", "--json"
    alnum, timing = timed(*command, "--tokenizer", "alnum"), timed(*command, "--tokenizer", "13a")
    values = {
        metric: [side.output["systems"][file][metric]["value"] for file in files]
        for metric, side in zip(METRICS, (timing, timing, alnum, alnum), strict=True)
    }
    return dataclasses.replace(timing, output=values)


def _agree(ours: dict[str, list[float]], theirs: dict[str, list[float]]) -> bool:
    return all(np.allclose(ours[metric], theirs[metric], rtol=0, atol=1e-6) for metric in METRICS)


def comparing(scratch: Location, device: str, rounds: int, rows: int = 2000) -> list[Comparison]:
    files = write_systems(Path(scratch.path), rows, 2)
    peer = functools.partial(timed, sys.executable, "-m", "benchmarks.speed.scoring_peer", *files)
    ours, theirs = alternate({"proofmill": functools.partial(_ours, files), "sacrebleu": peer}, rounds, _agree)
    return [
        Comparison(f"Comparing {rows:,} proofs", "sacrebleu, rouge-score, rapidfuzz and SciPy", 4.0, ours, theirs)
    ]


def scaling(folder: Path, rows: int) -> None:
    small = timed(PROOFMILL, "score", *write_systems(folder, 200, 1), "--json")
    print(f"score: {small.seconds:.2f} s")
    seconds = []
    for size in (rows // 10, rows):
        found = timed(PROOFMILL, "compare", *write_systems(folder, size, 3), "--json")
        print(f"compare of 3 systems: {found.seconds:.1f} s, {found.memory >> 20} MiB", flush=True)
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
            print(table(comparing(Location.of(scratch), "cpu", given.rounds, given.rows or 20_000)))
        else:
            scaling(Path(scratch), given.rows or 100_000)
