"""Batched decoding for decoder-only models, from input embeddings. A row's text does not depend on its batch."""

import copy
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig
from transformers.cache_utils import DynamicCache, DynamicLayer

from data_pipeline.core.errors import InputError, RunError
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.decoding.engine import Request, Sampling, reply_of
from trainers.decoding.replies import Reply
from trainers.decoding.search import Rules, beam_search, sample
from trainers.decoding.seq2seq import decoder_kind
from trainers.modeling.packing import is_plain_decoder
from trainers.modeling.padding import alike
from trainers.modeling.pretrained import positions_of

# Prompts are read together while the shortest is at least this share of the longest.
ALIKE = 0.8
# Dropping rows copies the cache, so it waits until this share of them has finished.
WORTH_DROPPING = 0.125


@dataclass(frozen=True)
class _Prompt:
    embeddings: torch.Tensor
    most_tokens: int
    rng: np.random.Generator | None = None
    """With one, the row is sampled and not greedy."""


class _RoomyLayer(DynamicLayer):  # type: ignore[misc]
    """Keys and values with room for all that may be written. The stock layer copies them at every token."""

    def __init__(self, like: Any, rows: int, length: int, room: int) -> None:
        super().__init__()
        self._room = room
        self._hold([old.new_zeros(rows, old.shape[1], length, old.shape[3]) for old in (like.keys, like.values)])
        self.device, self.is_initialized = like.keys.device, True

    def _hold(self, tensors: Sequence[torch.Tensor]) -> None:
        self._stores = [old.new_empty(*old.shape[:2], old.shape[2] + self._room, old.shape[3]) for old in tensors]
        self._show(tensors[0].shape[2])
        self.keys.copy_(tensors[0])
        self.values.copy_(tensors[1])

    def _show(self, length: int) -> None:
        self.keys: torch.Tensor = self._stores[0][:, :, :length]
        self.values: torch.Tensor = self._stores[1][:, :, :length]

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[Any, Any]:
        self._room -= 1
        self._show(self.keys.shape[2] + 1)
        self.keys[:, :, -1:], self.values[:, :, -1:] = keys, values
        return self.keys, self.values

    def keep(self, rows: torch.Tensor, columns: torch.Tensor) -> None:
        self._hold([held[rows].index_select(2, columns) for held in (self.keys, self.values)])


def padded_left(embeddings: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows as one tensor, and their mask."""
    padded = torch.nn.utils.rnn.pad_sequence(list(embeddings), batch_first=True, padding_side="left")
    gaps = torch.tensor([padded.shape[1] - len(row) for row in embeddings], device=padded.device)
    return padded, torch.arange(padded.shape[1], device=padded.device) >= gaps[:, None]


def _shared_opening(embeddings: Sequence[torch.Tensor]) -> int:
    """How many positions all rows have in common, short of any row's last. They are read once."""
    most = min(map(len, embeddings)) - 1 if len(embeddings) > 1 else 0
    same = torch.stack([(row[:most] == embeddings[0][:most]).all(dim=1) for row in embeddings]).all(dim=0)
    return int(same.cumprod(dim=0).sum())


def _after(known: int, mask: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(mask, (known, 0), value=True)


class _Rows:
    """The rows that are still being written, longest prompt first, and what the model remembers of them."""

    def __init__(self, model: Any, embeddings: Sequence[torch.Tensor], room: int) -> None:
        self.model, self.cache = model, DynamicCache(config=model.config)
        # Sliding windows and recurrent states keep the library's own cache.
        self.roomy = all(type(layer) is DynamicLayer for layer in self.cache.layers)
        is_plain = self.roomy and is_plain_decoder(model.config)
        self.options = {"fold_heads": True} if is_plain else {}
        shared = _shared_opening(embeddings) if is_plain else 0
        opening, embeddings = embeddings[0][:shared], [row[shared:] for row in embeddings]
        self.mask = _after(shared, padded_left([row[:, :1] for row in embeddings])[1])
        if not self.roomy:
            self.logits = self._read(embeddings, self.cache)
            return
        opened, logits = DynamicCache(config=model.config), []
        if shared:
            self._read([opening], opened)
        for run in alike(list(map(len, embeddings)), ALIKE):
            width = len(embeddings[run.start])
            (part := copy.deepcopy(opened)).batch_repeat_interleave(run.stop - run.start)
            logits.append(self._read(embeddings[run], part, shared))
            if run.start == 0:
                self.cache.layers = [
                    _RoomyLayer(layer, len(embeddings), shared + width, room) for layer in part.layers
                ]
            for ours, theirs in zip(self.cache.layers, part.layers, strict=True):
                for whole, new in ((ours.keys, theirs.keys), (ours.values, theirs.values)):
                    whole[run, :, :shared], whole[run, :, -width:] = new.split([shared, width], dim=2)
        self.logits = torch.cat(logits)

    def _read(self, embeddings: Sequence[torch.Tensor], cache: Any, known: int = 0) -> torch.Tensor:
        padded, mask = padded_left(embeddings)
        return self._last_logits(_after(known, mask), padded.shape[1], cache, inputs_embeds=padded)

    def _last_logits(self, mask: torch.Tensor, new: int, cache: Any, **inputs: torch.Tensor) -> torch.Tensor:
        positions = (mask.cumsum(dim=1)[:, -new:] - 1).clamp(min=0)
        output = self.model(
            **inputs,
            **self.options,
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        return torch.Tensor.float(output.logits[:, -1])

    def advance(self, tokens: torch.Tensor) -> None:
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=True)
        self.logits = self._last_logits(self.mask, 1, self.cache, input_ids=tokens[:, None])

    def keep(self, rows: torch.Tensor) -> None:
        self.mask = self.mask[rows]
        if not self.roomy:
            self.cache.reorder_cache(rows)
            return
        columns = self.mask[0].nonzero()[:, 0]  # elsewhere, every row that is left has padding
        self.mask = self.mask[:, columns]
        for layer in self.cache.layers:
            layer.keep(rows, columns)


def _choose(logits: torch.Tensor, prompts: Sequence[_Prompt], temperature: float) -> torch.Tensor:
    best, tokens = logits.max(dim=1)
    if not best.isfinite().all():
        raise RunError(
            "The model's logits are not finite. In fp16 it may overflow: use bf16 or fp32 as the precision."
        )
    if draws := {row: prompt.rng.random() for row, prompt in enumerate(prompts) if prompt.rng}:
        totals = (logits[list(draws)] / temperature).softmax(dim=1).cumsum(dim=1)
        points = totals.new_tensor(list(draws.values()))[:, None] * totals[:, -1:]
        tokens[list(draws)] = torch.searchsorted(totals, points)[:, 0]
    return tokens


@torch.no_grad()
def _continue(
    model: Any, prompts: Sequence[_Prompt], stops: Collection[int], temperature: float = 1.0
) -> list[list[int]]:
    """Each prompt's new tokens. They end in one of `stops`, unless the row was cut off at its limit."""
    if not prompts:
        return []
    order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index].embeddings))
    rows = _Rows(model, [prompts[index].embeddings for index in order], max(p.most_tokens for p in prompts))
    written: list[list[int]] = [[] for _ in prompts]
    finished: set[int] = set()
    while True:
        tokens = _choose(rows.logits, [prompts[index] for index in order], temperature)
        for index, token in zip(order, tokens.tolist(), strict=True):
            if index not in finished:
                written[index].append(token)
                if token in stops or len(written[index]) == prompts[index].most_tokens:
                    finished.add(index)
        going = [row for row, index in enumerate(order) if index not in finished]
        if not going:
            return written
        if len(going) <= (1 - WORTH_DROPPING) * len(order):
            rows.keep(kept := torch.tensor(going, device=tokens.device))
            order, tokens = [order[row] for row in going], tokens[kept]
        rows.advance(tokens)


@torch.no_grad()
def _search_beams(
    model: Any, prompts: Sequence[_Prompt], stops: Collection[int], beams: int, length_penalty: float
) -> list[list[int]]:
    """As `continue_prompts`, by the library's beam search, with none of the model's own generation settings."""
    embeddings, mask = padded_left([prompt.embeddings for prompt in prompts])
    own, model.generation_config = model.generation_config, GenerationConfig()
    try:
        found = model.generate(
            inputs_embeds=embeddings,
            attention_mask=mask.long(),
            num_beams=beams,
            length_penalty=length_penalty,
            max_new_tokens=max(prompt.most_tokens for prompt in prompts),
            eos_token_id=sorted(stops),
            pad_token_id=min(stops),
        ).tolist()
    finally:
        model.generation_config = own
    return [row[: next((n for n, token in enumerate(row, 1) if token in stops), len(row))] for row in found]


def _prompt(model: Any, request: Request, seed: Any) -> _Prompt:
    prompt, room = request.prompt, positions_of(model.config.get_text_config())
    if len(prompt) >= room:
        raise InputError(f"A prompt of {len(prompt):,} tokens fills the model's context length of {room:,}.")
    if not isinstance(prompt, torch.Tensor):
        prompt = model.get_input_embeddings()(torch.tensor(list(prompt), device=model.device))
    rng = None if seed is None else np.random.default_rng(seed)
    return _Prompt(prompt, min(request.most_tokens, room - len(prompt)), rng)


def continue_prompts(model: Any, requests: Sequence[Request], stops: Collection[int]) -> list[list[int]]:
    """Each request's greedy tokens. They end in one of `stops`, unless they were cut off."""
    return _continue(model, [_prompt(model, request, None) for request in requests], stops)


@dataclass(frozen=True)
class TransformersEngine:
    model: Any
    tokenizer: Tokenizer
    most_sequences: int
    most_tokens: int
    beams: int = 1
    length_penalty: float = 1.0

    @torch.no_grad()
    def generate(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[tuple[int, list[Reply]]]:
        size = max(1, self.most_sequences // max((len(request.seeds) for request in requests), default=1))
        for start in range(0, len(requests), size):
            began, batch = time.perf_counter(), requests[start : start + size]
            written = self._tokens([(request, seed) for request in batch for seed in request.seeds], sampling)
            seconds = (time.perf_counter() - began) / len(written)
            replies = (reply_of(tokens, sampling, self.tokenizer, seconds) for tokens in written)
            for index, request in enumerate(batch, start):
                yield index, [next(replies) for _ in request.seeds]

    def _tokens(self, wanted: list[tuple[Request, Any]], sampling: Sampling) -> list[list[int]]:
        model, stops = self.model, sampling.stop_tokens
        if model.config.is_encoder_decoder:
            return [self._seq2seq(request, seed, stops) for request, seed in wanted]
        prompts = [_prompt(model, request, seed) for request, seed in wanted]
        if self.beams == 1:
            return _continue(model, prompts, stops, sampling.temperature)
        best = [prompt for prompt in prompts if not prompt.rng]
        found = iter(best and _search_beams(model, best, stops, self.beams, self.length_penalty))
        drawn = iter(_continue(model, [prompt for prompt in prompts if prompt.rng], stops, sampling.temperature))
        return [next(drawn if prompt.rng else found) for prompt in prompts]

    def _seq2seq(self, request: Request, seed: Any, stops: Collection[int]) -> list[int]:
        model, ids = self.model, torch.tensor([list(request.prompt)], device=self.model.device)
        states = model.get_encoder()(input_ids=ids).last_hidden_state
        start = [[model.config.decoder_start_token_id]]
        decoder = decoder_kind(model)(model, states, torch.ones_like(ids, dtype=torch.bool), start)
        rules = Rules(request.most_tokens, lambda _, tokens: torch.isin(tokens, ids.new_tensor(list(stops))))
        if seed is None:
            return beam_search(decoder, self.beams, self.length_penalty, rules)[0]
        chances = np.random.default_rng(seed).random((1, 1, request.most_tokens))
        return sample(decoder, torch.from_numpy(chances).to(ids.device), rules)[0][0]
