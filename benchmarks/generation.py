"""FIRMA's batched generation against one sample at a time, on the same model and real statements.

The statements are miniF2F's, from PROOFMILL_CORPORA, half in each direction. The peer is stock `generate` on the
same input embeddings. Each side's time includes parsing, FIRMA's layers and reading the prompt.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from cluster.recipes import family_of, load_recipe
from cluster.run_folder import RunFolder
from data_pipeline.records import open_inputs, prepare_records
from data_pipeline.shards import Shards, sample_positions
from data_pipeline.storage import Location
from data_pipeline.tokenizer import Tokenizer
from evaluators.options import FORMALIZE, INFORMALIZE
from trainers.firma.model import Task
from trainers.firma.sides import read_sources
from trainers.firma.writers import LocalWriter
from trainers.predictor import Predictor

Requests = dict[str, list[str]]


def batched(writer: LocalWriter, requests: Requests) -> list[str]:
    return [reply.text for direction, sources in requests.items() for reply in writer(direction, sources)]


def one_at_a_time(writer: LocalWriter, requests: Requests) -> list[str]:
    model, most, texts = writer.model, writer.decoding.max_new_tokens, []
    for direction, sources in requests.items():
        for side in read_sources(direction, sources, writer.tokenizer, writer.settings.window):
            [prompt] = model.prompts([Task(direction, side)], [most])
            written = model.language.generate(
                inputs_embeds=prompt.embeddings[None],
                attention_mask=torch.ones_like(prompt.embeddings[None, :, 0], dtype=torch.long),
                max_new_tokens=most,
                do_sample=False,
                repetition_penalty=1.0,
                eos_token_id=sorted(model.stops),
            )
            texts += writer.tokenizer.decode(written.tolist())
    return texts


def load(arguments: argparse.Namespace, scratch: Path) -> tuple[LocalWriter, Requests]:
    corpus = Path(os.environ["PROOFMILL_CORPORA"], "lean/minif2f.jsonl")
    length = [f"eval.max_new_tokens={arguments.tokens}"]
    plain = load_recipe("firma/smol", [f"data.path={corpus}", *length])
    run = RunFolder.trained(arguments.run) if arguments.run else None
    recipe = run.recipe(length) if run else plain
    family = family_of(recipe)
    model: Any
    if run:
        predictor = Predictor(family, run.model, arguments.device, "fp32", recipe.eval)
        model, tokenizer = predictor.model, predictor.tokenizer
    else:
        family.write_tokenizer(scratch, [])
        model = family.build_model(tokenizer := Tokenizer(scratch)).to(arguments.device).eval()
        model.language = model.language.merge_and_unload()
    inputs = open_inputs(plain.data, family.fields, family.reader())
    pairs = Shards(prepare_records(inputs, plain.data, family.fields, Location.of(scratch)).files("test"))
    rows = pairs.rows(sample_positions(len(pairs), arguments.pairs, 0))
    requests = {FORMALIZE: [row["source"] for row in rows], INFORMALIZE: [row["target"] for row in rows]}
    return LocalWriter(model, tokenizer, recipe.model, recipe.eval), requests


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", help="A trained run; by default firma/smol before training.")
    parser.add_argument("--pairs", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=128, help="The most that are written for a statement.")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    ratios = []
    with tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        writer, requests = load(arguments, Path(scratch))
        for number in range(arguments.rounds):
            texts, seconds = {}, {}
            for side in (batched, one_at_a_time)[:: -1 if number % 2 else 1]:
                started = time.perf_counter()
                texts[side] = side(writer, requests)
                seconds[side] = time.perf_counter() - started
            if texts[batched] != texts[one_at_a_time]:
                sys.exit(f"{sum(map(str.__ne__, *texts.values()))} of {len(texts[batched])} texts differ.")
            ratios.append(seconds[one_at_a_time] / seconds[batched])
            print(f"batched {seconds[batched]:.1f} s; one at a time {seconds[one_at_a_time]:.1f} s", flush=True)
        tokens = sum(map(len, writer.tokenizer.encode(texts[batched])))
    print(
        f"The same {len(texts[batched])} texts, of {tokens:,} tokens, {statistics.median(ratios):.1f} "
        f"times as fast ({min(ratios):.1f} to {max(ratios):.1f}), on {torch.get_num_threads()} threads."
    )


if __name__ == "__main__":
    main()
