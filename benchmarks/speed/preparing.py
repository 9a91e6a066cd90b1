"""From JSON Lines to BART's token ids in Arrow: `prepare` on 2 actors against `datasets.map` on 2 processes.

The pairs are Mizar theorems with their TPTP formulas. There are 44,724, so they come round again, numbered.
Start-up is the imports, and starting Ray. proofmill also splits the rows, and looks for leakage and near copies.
"""

import functools
import gzip
import itertools
import json
import operator
import os
import tempfile
import time
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.memory import resident
from benchmarks.rounds import Comparison, Timing, alternate, corpus
from cluster.config.loading import load_recipe
from cluster.runtime import claimed_streams
from cluster.runtime.workers import open_workers
from cluster.stages import Stage
from cluster.stages.job import Job
from cluster.stages.pipeline import run_job
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from trainers.modeling.names import SCRATCH

PAIRS, WORKERS, MODEL = 500_000, 2, "facebook/bart-base"
# Near copies are still looked for, but stay in training, as all rows do with the peer.
KEEP_ALL = "data.leakage=report"
SOURCE_TOKENS, TARGET_TOKENS = 200, 500


def write_pairs(file: Path, count: int) -> Path:
    with gzip.open(corpus("mizar/mizar_tptp.jsonl.gz")) as lines:
        real = list(map(json.loads, lines))
    with file.open("w") as out:
        for number, row in zip(range(count), itertools.cycle(real)):
            pair = {"source": f"{row['mizar']} ({number // len(real)})", "target": row["tptp"]}
            print(json.dumps(pair), file=out)
    return file


def _checksum(pairs: Iterable[tuple[list[int], list[int]]]) -> int:
    """Of the rows in any order."""
    return sum(zlib.crc32(str(pair).encode()) for pair in pairs)


def on_ray(until: Stage, name: str, folder: Path, *overrides: str) -> Timing:
    """A job, from when Ray is up. The memory is the driver's peak."""
    layout = [f"output={folder}/run", f"cluster.workers={WORKERS}", "cluster.device=cpu"]
    recipe = load_recipe(name, [*overrides, *layout])
    with claimed_streams(), open_workers(recipe) as workers:
        if recipe.model.name != SCRATCH:
            import transformers.models.auto.tokenization_auto  # noqa: F401 - the peer's imports are start-up too
        workers.session.start()
        began = time.time()
        run_job(Job.of(recipe, workers, until, nested=True))
        return Timing(began, time.time(), None, resident())


def ours(file: Path) -> Timing:
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        timing = on_ray("prepare", "grounded/closed-book", Path(scratch), f"data.path={file}", KEEP_ALL)
        shards = Shards(map(Location.of, Path(scratch).glob("*/examples/*/*/*.arrow")))
        return Timing(timing.began, timing.ended, _checksum((row["passages"][0], row["labels"]) for row in shards))


def _tokenized(batch: Mapping[str, list[str]], tokenizer: Any) -> dict[str, Any]:
    lean = {"truncation": True, "return_attention_mask": False}
    sources = [f"Title:  Contents: {source}" for source in batch["source"]]
    return {
        "input_ids": tokenizer(sources, max_length=SOURCE_TOKENS, **lean)["input_ids"],
        "labels": tokenizer(batch["target"], max_length=TARGET_TOKENS + 2, **lean)["input_ids"],
    }


def stock(file: Path) -> Timing:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # the processes have the cores
    import datasets
    from transformers import AutoTokenizer

    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        began, tokenizer = time.time(), AutoTokenizer.from_pretrained(MODEL)
        rows = datasets.Dataset.from_json(str(file), cache_dir=scratch)
        rows = rows.map(_tokenized, batched=True, num_proc=WORKERS, fn_kwargs={"tokenizer": tokenizer})
        ended = time.time()
        # proofmill's decoder is given the start token, and a target that is cut has no end token.
        batches = rows.select_columns(["input_ids", "labels"]).iter(10_000)
        pairs = (pair for batch in batches for pair in zip(batch["input_ids"], batch["labels"], strict=True))
        return Timing(began, ended, _checksum((ids, labels[1 : TARGET_TOKENS + 1]) for ids, labels in pairs))


def pairs(scratch: Location, device: str, rounds: int, count: int = PAIRS) -> list[Comparison]:
    file = write_pairs(Path(scratch.path, "pairs.jsonl"), count)
    sides = {"proofmill": functools.partial(ours, file), "datasets.map": functools.partial(stock, file)}
    found = alternate(sides, rounds, operator.eq)
    return [Comparison(f"Preparing {count:,} pairs", "datasets.map, batched, num_proc=2", 1.0, found[0], found[1])]
