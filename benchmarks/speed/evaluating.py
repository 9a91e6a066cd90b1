"""Greedy translations of real statements: the evaluate stage's batches against batched `generate` in file order.

Both sides have the same weights in fp32, the same prompts, and the same most rows in a batch.
"""

import functools
import operator
import time
from typing import Any

import torch

from benchmarks.jobs import cut_to, training_job
from benchmarks.rounds import Comparison, Timing, alternate, corpus
from cluster.config.loading import load_recipe
from cluster.config.settings import EvalSettings
from cluster.stages.evaluate import generation_batches
from data_pipeline.core.shards import Shards, sample_positions
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.directions import DIRECTIONS
from trainers.contract.protocols import OtherModels, optional
from trainers.training.batches import micro_batches
from trainers.training.job import MODEL, TrainingJob, export
from trainers.training.predictor import Predictor

PAIRS, BATCH, MOST_TOKENS = 32, 16, 128


def ours(job: TrainingJob, settings: EvalSettings, device: str) -> Timing:
    predictor, examples = Predictor(job.family, job.output / MODEL, device, "fp32", settings), Shards(job.train)
    began, texts = time.time(), dict[str, str]()
    for batch in generation_batches(examples.numbers("source_tokens"), sample_positions(PAIRS, None, 0), settings):
        for lines in predictor.predict(examples.rows(batch)):
            texts |= {line["id"]: line["raw"] for line in lines}
    return Timing(began, time.time(), texts)


@torch.no_grad()
def stock(job: TrainingJob, settings: EvalSettings, device: str) -> Timing:
    import transformers

    model: Any = job.family.build_model(tokenizer := Tokenizer(job.tokenizer.fetch())).to(device).eval()
    library = transformers.AutoTokenizer.from_pretrained(tokenizer.folder, padding_side="left")
    began, texts = time.time(), dict[str, str]()
    for direction in DIRECTIONS:
        before, after = model.frames[direction]
        for pairs in micro_batches(list(Shards(job.train)), settings.batch_size):
            prompts = [[*before, *pair[direction]["tokens"], *after] for pair in pairs]
            batch = library.pad({"input_ids": prompts}, return_tensors="pt").to(device)
            written = model.language.generate(
                **batch, max_new_tokens=settings.max_new_tokens, do_sample=False, eos_token_id=sorted(model.stops)
            )
            replies = tokenizer.decode(written[:, batch["input_ids"].shape[1] :].tolist())
            texts |= {f"{pair['id']}/{direction}": reply for pair, reply in zip(pairs, replies, strict=True)}
    return Timing(began, time.time(), texts)


def causal(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    model = ["model.baseline=true", "model.window=512", "eval.check_lean=false"]
    sizes = [f"eval.batch_size={BATCH}", f"eval.max_new_tokens={MOST_TOKENS}"]
    recipe = load_recipe("firma/smol", [f"data.path={corpus('lean/minif2f.jsonl')}", *model, *sizes])
    job = training_job(recipe, scratch / "run", "test")
    job = cut_to(job, sample_positions(len(Shards(job.train)), PAIRS, 0))
    export(
        job,
        optional(job.family, OtherModels).untrained_model(
            Tokenizer(job.tokenizer.fetch()), Shards(job.train), job.seed
        ),
        {},
    )
    sides = {"proofmill": ours, "generate": stock}
    bound = {name: functools.partial(side, job, recipe.eval, device) for name, side in sides.items()}
    found = alternate(bound, rounds, operator.eq)
    return [Comparison("Evaluating a causal model", "batched generate, in file order", 1.5, found[0], found[1])]
