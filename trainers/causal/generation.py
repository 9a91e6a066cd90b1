"""The built-in engine. A reply does not depend on its batch, beyond rounding."""

import functools
import itertools
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from data_pipeline.core.errors import InputError, RunError
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.causal import paged_batch
from trainers.causal.library_cache import LibraryRows, UncachedBatch, has_usable_cache, search_beams
from trainers.decoding.engine import Request, Sampling, reply_of
from trainers.decoding.padded_batch import PaddedBatch
from trainers.decoding.replies import Reply
from trainers.decoding.sampling import NOT_FINITE, Ngrams, has_ended
from trainers.decoding.scheduler import Batch, Continuation, Scheduler
from trainers.decoding.search import Rules, beam_search
from trainers.decoding.seq2seq import decoder_for
from trainers.modeling.encoder_decoder import start_token
from trainers.modeling.padding import on_device
from trainers.modeling.pretrained import positions_of


@dataclass(frozen=True)
class TransformersEngine:
    """For a causal or encoder-decoder model, plain or wrapped by peft, in evaluation mode."""

    model: Any
    tokenizer: Tokenizer
    most_sequences: int
    """Decoded together. Each beam counts."""
    most_tokens: int
    """In the cache. A sequence that needs more is decoded alone."""
    beams: int = 1
    """With more than one, the reply that has no seed comes from beam search."""
    length_penalty: float = 1.0

    @torch.no_grad()
    def generate(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[tuple[int, list[Reply]]]:
        model = _unwrapped(self.model)
        ends = functools.partial(has_ended, sampling=sampling, tokenizer=self.tokenizer)
        sequences = _continuations(model, requests, sampling)
        decode = functools.partial(_decode, model, sampling, ends, self.most_sequences, self.most_tokens)
        yield from ((index, []) for index, request in enumerate(requests) if not request.seeds)
        replies: dict[int, dict[int, Reply]] = {}
        for one in self._with_beams(model, sequences, sampling, decode) if self.beams > 1 else decode(sequences):
            found = replies.setdefault(one.index, {})
            found[one.number] = reply_of(one.tokens, sampling, self.tokenizer, one.seconds)
            if len(found) == len(one.request.seeds):
                del replies[one.index]
                yield one.index, [found[number] for number in range(len(found))]

    def _with_beams(
        self,
        model: Any,
        sequences: Iterable[Continuation],
        sampling: Sampling,
        decode: Callable[[Iterable[Continuation]], Iterator[Continuation]],
    ) -> Iterator[Continuation]:
        """A batch of searches, and then the samples of the same requests, so that those finish."""
        searched: list[Continuation] = []
        sampled: list[Continuation] = []
        for sequence in sequences:
            if sequence.seed is None and searched and not self._fit_one_search([*searched, sequence]):
                yield from itertools.chain(self._search(model, searched, sampling.stop_tokens), decode(sampled))
                searched, sampled = [], []
            (searched if sequence.seed is None else sampled).append(sequence)
        yield from itertools.chain(self._search(model, searched, sampling.stop_tokens), decode(sampled))

    def _fit_one_search(self, sequences: Sequence[Continuation]) -> bool:
        rows, limit = len(sequences) * self.beams, sequences[0].limit
        tokens = rows * (max(sequence.length for sequence in sequences) + limit)
        return sequences[-1].limit == limit and rows <= self.most_sequences and tokens <= self.most_tokens

    def _search(self, model: Any, sequences: list[Continuation], stops: Collection[int]) -> list[Continuation]:
        if not sequences:
            return []
        began = time.perf_counter()
        if model.config.is_encoder_decoder:
            decoder = _encoded(model, sequences)
            ends = on_device(sorted(stops), decoder.logits.device)
            rules = Rules(sequences[0].limit, lambda _, tokens: torch.isin(tokens, ends))
            written = beam_search(decoder, self.beams, self.length_penalty, rules)
            if not all(written):
                raise RunError(NOT_FINITE)
        else:
            written = search_beams(model, sequences, stops, self.beams, self.length_penalty)
        share = (time.perf_counter() - began) / len(sequences)
        for sequence, tokens in zip(sequences, written, strict=True):
            sequence.tokens, sequence.seconds = tokens, share
        return sequences


@torch.no_grad()
def continue_prompts(
    model: Any, requests: Sequence[Request], sampling: Sampling, most_sequences: int | None = None
) -> list[list[int]]:
    """For training: the tokens of all replies, in order. They end in a stop token, unless they were cut off.

    By default all are decoded together, so the caller sizes the batch.
    """
    sequences = list(_continuations(model := _unwrapped(model), requests, sampling))

    def ends(tokens: Sequence[int]) -> bool:
        return tokens[-1] in sampling.stop_tokens

    for _ in _decode(model, sampling, ends, most_sequences or len(sequences), sys.maxsize, sequences):
        pass
    return [sequence.tokens for sequence in sequences]


def _unwrapped(model: Any) -> Any:
    """peft puts its adapters into the model's own layers."""
    return model.get_base_model() if hasattr(model, "peft_config") and hasattr(model, "get_base_model") else model


def _continuations(model: Any, requests: Sequence[Request], sampling: Sampling) -> Iterator[Continuation]:
    """A prompt that does not fit is refused before any is read."""
    limits = [_limit(model.config, request) for request in requests]
    return (
        Continuation(request, index, number, limits[index], seed, ngrams=_ngrams(model, request, sampling))
        for index, request in enumerate(requests)
        for number, seed in enumerate(request.seeds)
    )


def _ngrams(model: Any, request: Request, sampling: Sampling) -> Ngrams | None:
    if not sampling.no_repeat_ngram_size:
        return None
    opening = [start_token(model)] if model.config.is_encoder_decoder else list(map(int, request.prompt))
    return Ngrams(sampling.no_repeat_ngram_size, opening)


def _limit(config: Any, request: Request) -> int:
    length = len(request.prompt)
    if config.is_encoder_decoder:
        room, left = positions_of(config, "encoder"), positions_of(config, "decoder") - 1
    else:
        left = (room := positions_of(config.get_text_config())) - length
    if not length:
        raise InputError("A prompt has no tokens, so the model has nothing to continue.")
    if length > room:
        raise InputError(f"A prompt of {length:,} tokens exceeds the model's context length of {room:,}.")
    return max(1, min(request.most_tokens, left))


def _encoded(model: Any, sequences: Sequence[Continuation]) -> Any:
    return decoder_for(model, [list(sequence.request.prompt) for sequence in sequences])


def _decode(
    model: Any,
    sampling: Sampling,
    ends: Callable[[Sequence[int]], bool],
    most_sequences: int,
    most_tokens: int,
    sequences: Iterable[Continuation],
) -> Iterator[Continuation]:
    """Each sequence, as soon as it is finished."""

    def is_finished(sequence: Continuation) -> bool:
        return len(sequence.tokens) >= sequence.limit or ends(sequence.tokens)

    def run(some: Iterable[Continuation], leaves: Callable[[Continuation], bool]) -> Iterator[Continuation]:
        return Scheduler(_batch(model, most_tokens), most_sequences, most_tokens).run(some, sampling, leaves)

    if not (border := _longrope_border(model.config)):
        yield from run(sequences, is_finished)
        return
    short, long = list[Continuation](), list[Continuation]()
    for sequence in sequences:
        (short if sequence.length <= border else long).append(sequence)
    for sequence in run(short, lambda one: is_finished(one) or one.length > border):
        if is_finished(sequence):
            yield sequence
        else:
            long.append(sequence)
    yield from run(long, is_finished)


def _longrope_border(config: Any) -> int | None:
    """Past this length, LongRoPE changes the frequencies of a whole batch, so longer sequences get their own."""
    rotation = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return rotation["original_max_position_embeddings"] if rotation.get("rope_type") == "longrope" else None


def _batch(model: Any, most_tokens: int) -> Batch:
    if model.config.is_encoder_decoder:
        return PaddedBatch(functools.partial(_encoded, model))
    if model.config.model_type in paged_batch.KINDS and not _longrope_border(model.config):
        return paged_batch.PagedBatch(model, most_tokens)
    return PaddedBatch(functools.partial(LibraryRows, model)) if has_usable_cache(model) else UncachedBatch(model)
