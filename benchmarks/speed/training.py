"""One epoch over a sample of real examples: the loop against `Trainer`, TRL's `SFTTrainer` and a bare loop.

There is no dropout, and the rate is too small to move a weight. So whatever a side's batches, its losses must
add up to the same sum.
"""

import functools
import math
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers.trainer_pt_utils import get_length_grouped_indices

from benchmarks.jobs import cut_to, training_job
from benchmarks.rounds import Comparison, Timing, alternate, corpus
from benchmarks.speed import training_peers as peers
from cluster.config.loading import load_recipe
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Shards, sample_positions
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers import Family
from trainers.contract.phase import Step
from trainers.modeling.linear import speed_up_linear_layers
from trainers.training.batches import BatchOrder, chunks
from trainers.training.events import Event
from trainers.training.group import Group, joined
from trainers.training.job import TrainingJob

FID_STEPS, LORA_STEPS = 2, 6
# The fastest on a CPU of the settings that docs/performance.md lists.
TRL, TRAINER = peers.Way("TRL", 2), peers.Way("Trainer", 8)
SETTINGS = [f"train.learning_rate={peers.RATE}", "model.dropout=0", "train.epochs=1", "train.precision=fp32"]


class _Done(Exception):
    pass


def loop(job: TrainingJob, device: str) -> Timing:
    """Start-up has the first validation and the trial of the largest batch. The last validation is left out."""
    sums: list[torch.Tensor] = []
    times: list[float] = []
    losses = job.family.losses

    def recorded(_: Family, model: Any, rows: list[Row], step: Step) -> Mapping[str, torch.Tensor]:
        if times and not step.number:
            times.append(time.time())
            raise _Done
        found = losses(model, rows, step)
        if step.number:
            sums.append(found[next(iter(step.weights))].detach())
        return found

    def report(event: Event) -> None:
        if event["event"] == "phase":
            times.append(time.time())

    timed = type("Timed", (type(job.family),), {"losses": recorded})
    job = replace(job, family=timed(job.family.settings, corpus=job.family.corpus, cache=job.family.cache))
    with joined(peers.device_named(device)) as group, tempfile.TemporaryDirectory(prefix="proofmill-") as scratch:
        from trainers.training.loop import train

        with suppress(_Done):
            train(replace(job, output=Location.of(scratch)), group, report)
    return Timing(times[0], times[1], float(sum(sums)))


def bare_loop(job: TrainingJob, device: str) -> Timing:
    """The same batches through the same losses, with no DeepSpeed, counts, history or checks."""
    family, examples, tokenizer = job.family, Shards(job.train), Tokenizer(job.tokenizer.fetch())
    [phase], place = family.phases(), peers.device_named(device)
    model = family.build_model(tokenizer).to(place).train()
    speed_up_linear_layers(model)
    step = Step(phase.name, 1, phase.weights, tokenizer, place, (job.seed,), Group(0, 1, place))
    order = BatchOrder(examples.lengths(), job.settings.batch_size, (job.seed, 0))
    batches = [examples.rows(order.batch(number)) for number in range(order.steps_per_epoch)]
    optimizer = torch.optim.AdamW(model.parameters(), peers.RATE, weight_decay=0, fused=True)

    def take(rows: list[Row]) -> float:
        [loss] = family.losses(model, rows, step).values()
        torch.Tensor.backward(loss / sum(row["target_tokens"] for row in rows))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    take(batches[0])
    began, total = time.time(), sum(map(take, batches))
    return Timing(began, time.time(), total)


def _alternate(sides: Mapping[str, Callable[..., Timing]], job: TrainingJob, device: str, rounds: int) -> Any:
    bound = {name: functools.partial(side, job, device) for name, side in sides.items()}
    return alternate(bound, rounds, functools.partial(math.isclose, rel_tol=1e-4))


def fusion_in_decoder(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    data = f"data.path={corpus('proofwiki/proofwiki_relinked.json.gz')}"
    job = training_job(load_recipe("grounded/fid-gold", [data, *SETTINGS]), scratch / "run", "valid")
    job = cut_to(job, sample_positions(len(Shards(job.train)), job.settings.batch_size * FID_STEPS, 0))
    sides = {"proofmill": loop, "Trainer": peers.fusion_in_decoder, "a bare loop": bare_loop}
    ours, trainer, bare = _alternate(sides, job, device, rounds)
    return [
        Comparison("Fusion-in-Decoder training", "Trainer, passages padded as in the paper", 2.0, ours, trainer),
        Comparison("The loop's own cost", "a bare PyTorch loop on the same batches", 0.9, ours, bare),
    ]


def lora_job(scratch: Location, steps: int) -> TrainingJob:
    """Some of the batches that length grouping makes of many rows: in a small sample it has too little choice."""
    data = [f"data.path={corpus('lean/mathlib_docstrings.jsonl.gz')}", "data.columns.source=docstring"]
    data += ["data.columns.target=formal_statement", "data.columns.id=null"]
    job = training_job(load_recipe("lm/smol", [*data, *SETTINGS]), scratch / "run", "train")
    lengths, generator = Shards(job.train).lengths().tolist(), torch.Generator().manual_seed(0)
    size = job.settings.batch_size
    grouped = chunks(np.array(get_length_grouped_indices(lengths, size, 50, generator)), size)[:-1]
    return cut_to(job, np.concatenate([grouped[n] for n in sample_positions(len(grouped), steps, 0)]))


def lora(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    job, ways = lora_job(scratch, LORA_STEPS), [TRL, TRAINER]
    if device == "cuda":  # small passes would leave it idle
        ways = [way._replace(rows_a_pass=job.settings.batch_size) for way in ways]
    sides = {"proofmill": loop} | {way.library: functools.partial(peers.lora, way) for way in ways}
    ours, trl, trainer = _alternate(sides, job, device, rounds)
    return [
        Comparison("LoRA fine-tuning", "TRL's SFTTrainer, grouped by length", 1.2, ours, trl),
        Comparison("LoRA fine-tuning", "Trainer, grouped by length", 1.2, ours, trainer),
    ]
