"""The built-in engine against batched `generate`: one greedy reply to each prompt, and 16 samples.

Both sides have the same weights in fp32, the same prompt tokens and limits, and no top-k or top-p. The prompts
ask what real statements of Mathlib mean, so replies end at unlike lengths. Laying out our weights for the CPU
counts as start-up.
"""

import functools
import gzip
import json
import operator
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.rounds import Comparison, Timing, alternate, corpus
from data_pipeline.core.shards import sample_positions
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.causal import chat
from trainers.causal.generation import TransformersEngine
from trainers.decoding.engine import Request, Sampling, reply_of
from trainers.decoding.replies import Reply
from trainers.modeling import pretrained
from trainers.modeling.linear import lay_out_for_decoding

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INSTRUCTION = "Say in one sentence what this Lean statement means.\n\n"
GREEDY_PROMPTS, SAMPLED_PROMPTS, SAMPLES = 80, 5, 16
MOST_NEW_TOKENS, TEMPERATURE = 128, 0.7
MOST_SEQUENCES, MOST_TOKENS = 64, 65_536
# The peer's batch runs until its longest reply ends, so on a CPU a small one is its best.
PEER_SEQUENCES = {"cpu": 16, "cuda": MOST_SEQUENCES}

Write = Callable[[Any, Tokenizer, list[list[int]], Sampling, int], list[list[Reply]]]


def ours(
    model: Any, tokenizer: Tokenizer, prompts: list[list[int]], sampling: Sampling, samples: int
) -> list[list[Reply]]:
    requests = [
        Request(prompt, MOST_NEW_TOKENS, [(row, number) for number in range(samples)] or [None])
        for row, prompt in enumerate(prompts)
    ]
    found = dict(TransformersEngine(model, tokenizer, MOST_SEQUENCES, MOST_TOKENS).generate(requests, sampling))
    return [found[row] for row in range(len(prompts))]


def stock(
    model: Any, tokenizer: Tokenizer, prompts: list[list[int]], sampling: Sampling, samples: int
) -> list[list[Reply]]:
    each, replies, stops = samples or 1, [], sorted(sampling.stop_tokens)
    drawing = {"temperature": sampling.temperature, "top_k": 0, "num_return_sequences": samples} if samples else {}
    size = max(1, PEER_SEQUENCES[model.device.type] // each)
    for start in range(0, len(prompts), size):
        rows = [torch.tensor(prompt, device=model.device) for prompt in prompts[start : start + size]]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left")
        written = model.generate(
            input_ids=ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            max_new_tokens=MOST_NEW_TOKENS,
            eos_token_id=stops,
            pad_token_id=stops[0],
            do_sample=bool(samples),
            **drawing,
        )
        replies += [reply_of(tokens, sampling, tokenizer, 0.0) for tokens in written[:, ids.shape[1] :].tolist()]
    return [replies[start : start + each] for start in range(0, len(replies), each)]


def _prompts(count: int, tokenizer: Tokenizer) -> list[list[int]]:
    """Longest first, as the evaluate stage has them, so that the peer pads little."""
    lines = gzip.decompress(corpus("lean/mathlib_docstrings.jsonl.gz").read_bytes()).splitlines()
    texts = [
        INSTRUCTION + json.loads(lines[n])["formal_statement"] for n in sample_positions(len(lines), count, 0)
    ]
    prompts = [chat.prompt_tokens([{"role": "user", "content": text}], tokenizer) for text in texts]
    return sorted(prompts, key=len, reverse=True)


def _timed(write: Write, count: int, samples: int, device: str) -> Timing:
    model = pretrained.load_pretrained(transformers.AutoModelForCausalLM, MODEL, dtype=torch.float32).to(device)
    if write is ours:
        lay_out_for_decoding(model)
    with tempfile.TemporaryDirectory() as folder:
        pretrained.save_tokenizer(MODEL, Path(folder))
        prompts = _prompts(count, tokenizer := Tokenizer(Path(folder)))
        sampling = Sampling(chat.stop_tokens(tokenizer), temperature=TEMPERATURE)
    torch.manual_seed(0)
    began, replies, ended = time.time(), write(model, tokenizer, prompts, sampling, samples), time.time()
    texts = [[reply.text for reply in row] for row in replies]
    # Each side's tokens are counted from its texts, with one for the end.
    lengths = [[len(tokens) + 1 for tokens in tokenizer.encode(row)] for row in texts]
    return Timing(began, ended, lengths if samples else texts, amount=sum(map(sum, lengths)))


def _alike_in_length(first: list[list[int]], second: list[list[int]]) -> bool:
    """Samples cannot be equal. Their mean lengths must be within 4 standard errors, given the prompts."""
    one, other = np.array(first), np.array(second)
    variance = (one.var(axis=1, ddof=1) + other.var(axis=1, ddof=1)).mean() / one.size
    return one.shape == other.shape and bool(abs(one.mean() - other.mean()) <= 4 * variance**0.5)


def _compared(count: int, samples: int, device: str, rounds: int) -> Any:
    sides = {"proofmill": ours, "generate": stock}
    bound = {name: functools.partial(_timed, side, count, samples, device) for name, side in sides.items()}
    return alternate(bound, rounds, _alike_in_length if samples else operator.eq)


def greedy(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    found = _compared(GREEDY_PROMPTS, 0, device, rounds)
    return [Comparison("One greedy reply to each prompt", "batched generate", 2.0, found[0], found[1])]


def sampled(scratch: Location, device: str, rounds: int) -> list[Comparison]:
    found = _compared(SAMPLED_PROMPTS, SAMPLES, device, rounds)
    return [Comparison(f"{SAMPLES} samples of each prompt", "batched generate", 3.0, found[0], found[1])]
