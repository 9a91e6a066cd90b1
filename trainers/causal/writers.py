"""From questions to a model's replies, greedy and sampled: through an engine, or from an endpoint."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from data_pipeline.core.hashing import fingerprint
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.cleaning.marks import has_reasoning, reasoning_opened_by
from trainers.causal.generation import TransformersEngine
from trainers.causal.settings import CausalDecoding, CausalSettings
from trainers.decoding import endpoint
from trainers.decoding.engine import Engine, Request, Sampling
from trainers.decoding.replies import Message, Reply

GREEDY = 0
"""The number of the reply that is no sample. Samples are numbered from 1."""


@dataclass(frozen=True)
class Question:
    key: int
    """Stands for the row. With `eval.sample_seed` and a sample's number, it decides the sample."""
    turns: Sequence[Message] = ()
    """For an endpoint."""
    prompt: Any = ()
    """For an engine: what a `Request` takes."""


class Writer(Protocol):
    def __call__(self, questions: Sequence[Question], numbers: Sequence[int]) -> Iterator[tuple[int, list[Reply]]]:
        """Each question's index, and its replies of these numbers, as soon as they are all finished."""


def built_in_engine(model: Any, tokenizer: Tokenizer, decoding: CausalDecoding) -> Engine:
    sequences = decoding.batch_size * decoding.beams
    return TransformersEngine(
        model, tokenizer, sequences, decoding.batch_tokens, decoding.beams, decoding.length_penalty
    )


@dataclass(frozen=True)
class EngineWriter:
    engine: Engine
    decoding: CausalDecoding
    stop_tokens: Collection[int]
    no_repeat_ngram_size: int | None = None

    def __call__(self, questions: Sequence[Question], numbers: Sequence[int]) -> Iterator[tuple[int, list[Reply]]]:
        decoding, requests = self.decoding, []
        for question in questions:
            seeds = [None if n == GREEDY else (decoding.sample_seed, n, question.key) for n in numbers]
            requests.append(Request(question.prompt, decoding.max_new_tokens, seeds))
        filters = (decoding.temperature, decoding.top_p, decoding.top_k) if any(numbers) else ()
        sampling = Sampling(self.stop_tokens, decoding.stop, *filters)
        sampling = dataclasses.replace(sampling, no_repeat_ngram_size=self.no_repeat_ngram_size)
        return self.engine.generate(requests, sampling)


class EndpointWriter:
    def __init__(self, settings: CausalSettings, decoding: CausalDecoding, cache: Location | None) -> None:
        assert settings.endpoint
        assert cache is not None
        self.endpoint = endpoint.Endpoint(settings.endpoint, settings.name, decoding.endpoint, cache / "replies")
        self.decoding = decoding

    def request(self, turns: Sequence[Message], number: int = GREEDY) -> endpoint.Request:
        decoding = self.decoding
        request = endpoint.Request(list(turns), decoding.max_new_tokens, 0.0, 0, stop=decoding.stop or None)
        if number == GREEDY:
            return request
        return dataclasses.replace(
            request,
            temperature=decoding.temperature,
            seed=fingerprint(str(decoding.sample_seed), str(number)) % 2**31,
            top_p=decoding.top_p if decoding.top_p < 1 else None,
            top_k=decoding.top_k,
        )

    def __call__(self, questions: Sequence[Question], numbers: Sequence[int]) -> Iterator[tuple[int, list[Reply]]]:
        requests = [self.request(question.turns, number) for question in questions for number in numbers]
        replies = iter(self.endpoint.complete(requests))
        return ((index, [next(replies) for _ in numbers]) for index in range(len(questions)))


def own_turn(reply: Reply, prompt_end: str, next_question: str = "") -> Reply:
    """A reply as it reads without its prompt, which ends in `prompt_end`.

    A model that knows no chat goes on to invent another question, which begins with `next_question`.
    """
    if has_reasoning(reply.text):
        return reply
    if reply.cut_off and (mark := reasoning_opened_by(prompt_end)):
        return dataclasses.replace(reply, text=mark + reply.text)
    if not next_question:
        return reply
    text, went_on, _ = reply.text.partition(next_question)
    return Reply(text, reply.cut_off and not went_on, reply.seconds)
