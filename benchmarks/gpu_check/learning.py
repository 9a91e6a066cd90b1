"""The demos learn their tasks in the device's own precision, and then decode as stock `generate` does in fp32."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

import torch

from benchmarks.gpu.results import Result, checked
from benchmarks.gpu_check.layouts import NO_LEAN, variant
from benchmarks.jobs import run, training_job
from benchmarks.speed import decoding, evaluating, generation
from cluster.config.loading import load_recipe
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Shards, map_in_process
from data_pipeline.core.storage import Location
from data_pipeline.languages.wiki.mentions import cited_titles
from trainers.causal import chat
from trainers.contract.protocols import Retrieval, optional
from trainers.decoding.engine import Sampling
from trainers.firma import Firma
from trainers.firma.writers import StatementWriter
from trainers.lm import Lm
from trainers.training.group import Group
from trainers.training.job import MODEL, TrainingJob
from trainers.training.predictor import Predictor

TEST_ROWS, DECODED_ROWS, MOST_TOKENS = 100, 8, 40
LEAST_SHARE_RIGHT = 0.9


def _loaded(
    job: TrainingJob, group: Group, beams: int = 1, most: int = MOST_TOKENS, precision: str = "auto", **own: Any
) -> Predictor:
    settings = job.family.Decoding(beams, most, **own)
    optional(job.family, Retrieval).build_index(job.output / MODEL, str(group.device), map_in_process)
    return Predictor(job.family, job.output / MODEL, str(group.device), precision, settings)


def check_generator(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    run(job, group)
    written = _loaded(job, group, 4, 64).generate(rows)
    steps = _loaded(job, group, 4, 64, task="next_step").predict(rows[:20])
    # The model reads its own references and is allowed its neighbour's, so the constraint has to act.
    swapped = [row | {"given": other["given"]} for row, other in itertools.pairwise(rows)]
    bound = _loaded(job, group, 4, 64, constrain="given").generate(swapped)
    shares = {
        "cited_right": fmean(
            set(cited_titles(text)) == set(row["given"]) for row, text in zip(rows, written, strict=True)
        ),
        "next_step_right": fmean(line["reference"] in line["prediction"] for lines in steps for line in lines),
    }
    strays = sum(
        not set(cited_titles(text)) <= set(row["given"]) for row, text in zip(swapped, bound, strict=True)
    )
    passed = min(shares.values()) >= LEAST_SHARE_RIGHT and not strays
    return {**shares, "against_the_constraint": strays, "passed": passed}


@torch.no_grad()
def check_beam_search(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    loaded = _loaded(job, group, precision="fp32")
    sides = (
        [write(loaded.model, row, loaded.tokenizer, MOST_TOKENS) for row in rows[:DECODED_ROWS]]
        for write in (decoding.ours, decoding.stock)
    )
    return _sameness(*sides)


def _sameness(ours: list[Any], theirs: list[Any]) -> Result:
    same = sum(mine == other for mine, other in zip(ours, theirs, strict=True))
    return {"same_as_generate": same, "of": len(ours), "passed": same == len(ours)}


def check_retriever(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    run(job, group)
    ranked = zip(rows, _loaded(job, group).generate(rows), strict=True)
    share = fmean(
        title in text.splitlines()[:10] for row, text in ranked for title in row["reference"].splitlines()
    )
    return {"recall10": share, "passed": share >= LEAST_SHARE_RIGHT}


def check_firma(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    """From scratch, and then through an adapter on that model: in 4 bits on ZeRO 2, and unquantized on ZeRO 3."""
    first: Any = run(job, group)
    before, between, after, shares = first[0]["initial_valid_loss"], first[-1]["valid_loss"], [], []
    for quantization, stage in (("4bit", 2), ("none", 3)):
        settings = dataclasses.replace(
            job.family.settings, name=str(job.output / MODEL), quantization=quantization
        )
        adapted = dataclasses.replace(variant(job, max_steps=15, zero_stage=stage), family=Firma(settings))
        after.append(run(adapted, group)[-1]["valid_loss"] or math.inf)
        texts = _loaded(adapted, group).generate(rows)
        shares.append(fmean(text.startswith("theorem thm") for text in texts))
    passed = max(after) < between < before / 2 and min(shares) >= LEAST_SHARE_RIGHT
    return {"losses": [before, between, *after], "theorems": shares, "passed": passed}


@torch.no_grad()
def check_causal_decoding(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    loaded: Any = _loaded(job, group, precision="fp32")
    writer = StatementWriter(loaded.model, loaded.tokenizer, job.family.settings, loaded.decoding)
    requests = generation.both_ways(rows[:DECODED_ROWS])
    return _sameness(generation.batched(writer, requests), generation.one_at_a_time(writer, requests))


def check_lm(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    """From scratch, and then through an adapter on that model, on ZeRO 2, where its layers are not peft's own."""
    first: Any = run(job, group)
    settings = dataclasses.replace(job.family.settings, name=str(job.output / MODEL))
    adapted = dataclasses.replace(variant(job, max_steps=15, zero_stage=2), family=Lm(settings))
    before, between = first[0]["initial_valid_loss"], first[-1]["valid_loss"]
    after = run(adapted, group)[-1]["valid_loss"] or math.inf
    answers = _loaded(adapted, group, samples=2).answer(rows[:DECODED_ROWS])
    share = fmean(one["raw"].startswith("theorem thm") for line in answers for one in (line, *line["samples"]))
    passed = after < between < before / 2 and share >= LEAST_SHARE_RIGHT
    return {"losses": [before, between, after], "theorems": share, "passed": passed}


@torch.no_grad()
def check_lm_decoding(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    loaded, prompts = _loaded(job, group, precision="fp32"), [row["prompt"] for row in rows[:DECODED_ROWS]]
    sampling = Sampling(chat.stop_tokens(loaded.tokenizer))
    sides = (
        [reply.text for [reply] in write(loaded.model, loaded.tokenizer, prompts, sampling, 0)]
        for write in (evaluating.ours, evaluating.stock)
    )
    return _sameness(*sides)


def check_translation(job: TrainingJob, rows: list[Row], group: Group) -> Result:
    """No library has this model, so its greedy and beam search are set against the CPU's."""
    history, processor = run(job, group), dataclasses.replace(group, device=torch.device("cpu"))
    before, after = history[0]["initial_valid_loss"] or 0, history[-1]["valid_loss"] or math.inf
    ours, theirs = (
        [text for beams in (1, 4) for text in _loaded(job, where, beams, MOST_TOKENS, "fp32").generate(rows)]
        for where in (group, processor)
    )
    same = fmean(mine == other for mine, other in zip(ours, theirs, strict=True))
    return {
        "losses": [before, after],
        "same_as_on_a_cpu": same,
        "passed": after < before / 2 and same >= LEAST_SHARE_RIGHT,
    }


FIRMA = [*NO_LEAN, "model.decode_every=10", "train.max_steps=30", "train.batch_size=8", "train.warmup_share=0"]
DEMOS: dict[str, tuple[list[str], list[Callable[..., Result]]]] = {
    "demo/lm": (["train.max_steps=40", "train.batch_size=8"], [check_lm, check_lm_decoding]),
    "demo/grounded": ([], [check_generator, check_beam_search]),
    "demo/retriever": (["train.max_steps=60"], [check_retriever]),
    "demo/firma": (FIRMA, [check_firma, check_causal_decoding]),
    "demo/nmt": (["train.max_steps=100"], [check_translation]),
}


def check_all(recipe: str, folder: Location, group: Group) -> Iterator[Result]:
    overrides, checks = DEMOS[recipe]
    job = training_job(load_recipe(recipe, [*overrides, f"train.validate_rows={TEST_ROWS}"]), folder / "run")
    rows = Shards(job.test).rows(range(TEST_ROWS))
    for check in checks:
        yield checked({"check": check.__name__.removeprefix("check_")}, check, job, rows, group)
