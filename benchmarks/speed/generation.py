"""FIRMA's batched generation against one sample at a time, on the same model and real statements.

The statements are miniF2F's, half in each direction. The peer is stock `generate` on the
same input embeddings. Each side's time includes parsing, FIRMA's layers and reading the prompt. Laying
out our weights for the CPU counts as start-up.
"""

import functools
import operator
import time
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.jobs import training_job
from benchmarks.rounds import Comparison, Timing, alternate, corpus
from cluster.config.loading import load_recipe
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Shards, sample_positions
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.directions import FORMALIZE, INFORMALIZE
from trainers.firma.model import Task
from trainers.firma.settings import FirmaDecoding
from trainers.firma.sides import read_sources
from trainers.firma.writers import StatementWriter
from trainers.modeling.linear import lay_out_for_decoding
from trainers.training.job import TrainingJob

PAIRS, MOST_TOKENS = 8, 128

Requests = dict[str, list[str]]


def both_ways(pairs: list[Row]) -> Requests:
    return {FORMALIZE: [pair["source"] for pair in pairs], INFORMALIZE: [pair["reference"] for pair in pairs]}


def batched(writer: StatementWriter, requests: Requests) -> list[str]:
    return [reply.text for direction, sources in requests.items() for reply in writer(direction, sources)]


def one_at_a_time(writer: StatementWriter, requests: Requests) -> list[str]:
    model: Any = writer.model
    most, texts = writer.decoding.max_new_tokens, []
    for direction, sources in requests.items():
        for side in read_sources(direction, sources, writer.tokenizer, writer.settings.window):
            [prompt] = model.prompts([Task(direction, side)])
            written = model.language.generate(
                inputs_embeds=prompt[None],
                attention_mask=torch.ones_like(prompt[None, :, 0], dtype=torch.long),
                max_new_tokens=most,
                do_sample=False,
                repetition_penalty=1.0,
                eos_token_id=sorted(model.stops),
            )
            texts += writer.tokenizer.decode(written.tolist())
    return texts


@torch.no_grad()
def _timed(write: Callable[[StatementWriter, Requests], list[str]], job: TrainingJob, device: str) -> Timing:
    model: Any = job.family.build_model(tokenizer := Tokenizer(job.tokenizer.fetch())).to(device).eval()
    model.language = model.language.merge_and_unload()
    if write is batched:
        lay_out_for_decoding(model)
    writer = StatementWriter(model, tokenizer, job.family.settings, FirmaDecoding(1, MOST_TOKENS))
    pairs = Shards(job.test)
    requests = both_ways(pairs.rows(sample_positions(len(pairs), PAIRS, 0)))
    began, texts = time.time(), write(writer, requests)
    return Timing(began, time.time(), texts)


def firma(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    job = training_job(
        load_recipe("firma/smol", [f"data.path={corpus('lean/minif2f.jsonl')}"]), scratch / "run", "test"
    )
    sides = {"proofmill": batched, "generate": one_at_a_time}
    found = alternate(
        {name: functools.partial(_timed, side, job, device) for name, side in sides.items()}, rounds, operator.eq
    )
    return [
        Comparison("Generating with FIRMA's layers", "generate, one statement at a time", 3.0, found[0], found[1])
    ]
