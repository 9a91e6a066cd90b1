"""Beam search over Fusion-in-Decoder: proofmill against stock `generate`, on the same model and inputs.

The inputs are ProofWiki test theorems from PROOFMILL_CORPORA that cite at least 8 pages. Both sides encode the
passages in the same way, and that time is counted. Each runs in a process of its own, in alternating order.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from cluster.prepare import prepare_tokenizer
from cluster.recipes import family_of, load_recipe
from data_pipeline.corpus import prepare_corpus
from data_pipeline.example import Row
from data_pipeline.pages import Pages
from data_pipeline.records import open_inputs, prepare_records
from data_pipeline.shards import Shards
from data_pipeline.storage import Location
from data_pipeline.tokenizer import Tokenizer
from trainers.grounded.model import decoder_prefix, encode, from_files
from trainers.grounded.settings import GroundedSettings
from trainers.grounded.writing import Writer
from trainers.settings import Decoding

PASSAGES, BEAMS = 8, 20
SIDES = ("proofmill", "generate")


def stock(model: Any, row: Row, tokenizer: Tokenizer, most: int) -> list[int]:
    states, mask = encode(model, [row], tokenizer)
    prefix = decoder_prefix(model, tokenizer)
    written = model.generate(
        encoder_outputs=BaseModelOutput(last_hidden_state=states),
        attention_mask=mask,
        decoder_input_ids=torch.tensor([prefix], device=model.device),
        num_beams=BEAMS,
        max_new_tokens=most,
        early_stopping=True,
    )
    return list(written[0, len(prefix) :].tolist())


def ours(model: Any, row: Row, tokenizer: Tokenizer, most: int) -> list[int]:
    return Writer(model, tokenizer, Pages([], ""), Decoding(BEAMS, most)).proof_tokens([row])[0]


def _resident(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measured(work: Callable[[], list[int]], on_gpu: bool) -> dict[str, Any]:
    """Seconds, and the peak of memory above what was in use before, in MiB."""
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    else:
        Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    before = torch.cuda.memory_allocated() / 2**20 if on_gpu else _resident("VmRSS")
    started, tokens = time.perf_counter(), work()
    seconds = time.perf_counter() - started
    peak = torch.cuda.max_memory_allocated() / 2**20 if on_gpu else _resident("VmHWM")
    return {"seconds": seconds, "mebibytes": peak - before, "tokens": tokens}


@torch.no_grad()
def one_side(side: str, task: dict[str, Any]) -> dict[str, Any]:
    tokenizer, write = Tokenizer(Path(task["tokenizer"])), ours if side == "proofmill" else stock
    model = from_files(task["model"], GroundedSettings(), tokenizer).to(task["device"]).eval()
    # The weights are mapped from their file, and count as memory once they are read.
    write(model, {"passages": [task["row"]["passages"][0][:4]]}, tokenizer, 2)
    return measured(lambda: write(model, task["row"], tokenizer, task["most"]), task["device"] == "cuda")


def inputs(model: str, cache: Location, count: int) -> tuple[Location, list[Row]]:
    corpus = Path(os.environ["PROOFMILL_CORPORA"], "proofwiki/proofwiki_relinked.json.gz")
    recipe = load_recipe("grounded/fid-gold", [f"data.path={corpus}", f"model.name={model}"])
    family = family_of(recipe)
    records = prepare_records(open_inputs(recipe.data, family.fields), recipe.data, family.fields, cache)
    family.corpus, _ = prepare_corpus(records, recipe.data, cache)
    tokenizer = prepare_tokenizer(family, records, cache)
    chosen = [record for record in Shards(records.files("test")) if len(record["references"]) >= PASSAGES]
    examples: Any = family.make_examples(chosen[:count], Tokenizer(tokenizer.fetch()))
    return tokenizer, [example.row() for example in examples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="facebook/bart-base", help="A hub id, or the model/ folder of a run.")
    parser.add_argument("--rows", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=100, help="The most that are written.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps(one_side(arguments.side, json.load(sys.stdin))))
        return
    results = []
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        tokenizer, rows = inputs(arguments.model, Location.of(scratch), arguments.rows)
        for number, row in enumerate(rows):
            task = vars(arguments) | {"tokenizer": tokenizer.path, "row": row, "most": arguments.tokens}
            found = {}
            for side in SIDES[:: -1 if number % 2 else 1]:
                command = [sys.executable, "-m", "benchmarks.decoding", "--side", side]
                found[side] = json.loads(subprocess.check_output(command, input=json.dumps(task), text=True))
            mine, theirs = (found[side] for side in SIDES)
            if mine["tokens"] != theirs["tokens"]:
                sys.exit(f"Row {row['id']}: the tokens differ.")
            results.append((theirs["seconds"] / mine["seconds"], mine["mebibytes"] / theirs["mebibytes"]))
            costs = (
                f"{side} {found[side]['seconds']:.2f} s, +{found[side]['mebibytes']:,.0f} MiB" for side in SIDES
            )
            print(
                f"{row['source_tokens']:,} tokens read, {len(mine['tokens'])} written: {'; '.join(costs)}",
                flush=True,
            )
    speeds, memories = zip(*results, strict=True)
    print(
        f"The same tokens, {statistics.median(speeds):.1f} times as fast ({min(speeds):.1f} to {max(speeds):.1f}),"
        f" in at most {max(memories):.0%} of the extra memory."
    )


if __name__ == "__main__":
    main()
