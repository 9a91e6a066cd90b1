"""Beam search over Fusion-in-Decoder: proofmill against stock `generate`, on the same model and inputs.

The input is a ProofWiki test theorem that cites at least 8 pages. Both sides encode the passages in the same way,
and that time is counted.
"""

import functools
import operator
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.jobs import training_job
from benchmarks.memory import added_by
from benchmarks.rounds import Comparison, Timing, alternate, corpus
from cluster.config.loading import load_recipe
from data_pipeline.core.example import Row
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.readers.pages import Pages
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.grounded.generation import Writer
from trainers.grounded.model import decoder_prefix
from trainers.grounded.settings import GroundedDecoding
from trainers.modeling.encoder_decoder import encode
from trainers.modeling.linear import lay_out_for_decoding
from trainers.training.job import TrainingJob

PASSAGES, BEAMS, MOST_TOKENS = 8, 20, 100


def stock(model: Any, row: Row, tokenizer: Tokenizer, most: int) -> list[int]:
    states, mask = encode(model, [row])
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
    return Writer(model, tokenizer, Pages([], ""), GroundedDecoding(BEAMS, most)).proof_tokens([row])[0]


@torch.no_grad()
def _timed(write: Callable[..., list[int]], job: TrainingJob, row: Row, device: str) -> Timing:
    model = job.family.build_model(tokenizer := Tokenizer(job.tokenizer.fetch())).to(device).eval()
    if write is ours:
        lay_out_for_decoding(model)
    # The weights are mapped from their file, and count as memory once they are read.
    write(model, {"passages": [row["passages"][0][:4]]}, tokenizer, 2)
    began = time.time()
    tokens, memory = added_by(lambda: write(model, row, tokenizer, MOST_TOKENS), device == "cuda")
    return Timing(began, time.time(), tokens, memory)


def beam_search(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    recipe = load_recipe("grounded/fid-gold", [f"data.path={corpus('proofwiki/proofwiki_relinked.json.gz')}"])
    job = training_job(recipe, scratch / "run", "test")
    row = next(row for row in Shards(job.test) if len(row["passages"]) == PASSAGES)
    sides = {"proofmill": ours, "generate": stock}
    bound = {name: functools.partial(_timed, side, job, row, device) for name, side in sides.items()}
    found = alternate(bound, rounds, operator.eq)
    return [Comparison(f"{BEAMS} beams over {PASSAGES} passages", "generate", 5.0, found[0], found[1])]
