"""What writes translations: a model in this process, or a server."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from data_pipeline.core.errors import InputError
from data_pipeline.core.example import Row
from data_pipeline.core.hashing import fingerprint
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from evaluators.cleaning.marks import has_reasoning, reasoning_opened_by
from evaluators.directions import FORMALIZE, INFORMALIZE
from trainers.causal.generation import TransformersEngine
from trainers.decoding.endpoint import Endpoint, Request
from trainers.decoding.engine import Sampling
from trainers.decoding.replies import Reply
from trainers.firma.model import FirmaModel, Task
from trainers.firma.prompts import Shot, messages
from trainers.firma.settings import SOURCE, FirmaDecoding, FirmaSettings
from trainers.firma.sides import read_sources
from trainers.modeling.pretrained import positions_of


class Writer(Protocol):
    def __call__(self, direction: str, sources: Sequence[str], sample: int = 0) -> list[Reply]:
        """Sample 0 is the greedy one. The others follow from the source and the seed, whatever the batch."""


@dataclass(frozen=True)
class LocalWriter:
    model: FirmaModel
    tokenizer: Tokenizer
    settings: FirmaSettings
    decoding: FirmaDecoding

    def __call__(self, direction: str, sources: Sequence[str], sample: int = 0) -> list[Reply]:
        if not sources:
            return []
        model, decoding = self.model, self.decoding
        sides = read_sources(direction, sources, self.tokenizer, self.settings.window)
        limits = [decoding.max_new_tokens] * len(sides)
        prompts = model.prompts([Task(direction, side) for side in sides], limits, decoding.without)
        longest = max(len(prompt.prompt) for prompt in prompts)
        if longest + decoding.max_new_tokens > (room := positions_of(model.language.config.get_text_config())):
            raise InputError(
                f"A prompt of {longest:,} tokens and eval.max_new_tokens={decoding.max_new_tokens} exceed "
                f"the model's room for {room:,}. Lower that, model.shots or model.window."
            )
        if sample:
            prompts = [
                dataclasses.replace(prompt, seeds=[(decoding.sample_seed, sample, fingerprint(source))])
                for prompt, source in zip(prompts, sources, strict=True)
            ]
        # The caller has sized the batch.
        rows, beams = len(prompts) * decoding.beams, decoding.beams
        engine = TransformersEngine(
            model.language, self.tokenizer, rows, rows * room, beams, decoding.length_penalty
        )
        written = dict(engine.generate(prompts, Sampling(model.stops, temperature=decoding.temperature)))
        return [self._own_turn(direction, written[index][0]) for index in range(len(prompts))]

    def _own_turn(self, direction: str, reply: Reply) -> Reply:
        """A baseline's reply, as it reads without its prompt. A trained model has learnt to answer at once."""
        if not self.settings.baseline or has_reasoning(reply.text):
            return reply
        [prompt_end] = self.tokenizer.decode([self.model.frames[direction].after], special=True)
        if reply.cut_off and (mark := reasoning_opened_by(prompt_end)):
            return dataclasses.replace(reply, text=mark + reply.text)
        # A model that knows no chat goes on to invent the next question.
        if not (opening := getattr(self.settings.prompts, direction).partition(SOURCE)[0].strip()):
            return reply
        text, went_on, _ = reply.text.partition(f"\n\n{opening}")
        return Reply(text, reply.cut_off and not went_on, reply.seconds)


class RemoteWriter:
    def __init__(
        self, settings: FirmaSettings, shots: Sequence[Shot], decoding: FirmaDecoding, cache: Location | None
    ) -> None:
        assert settings.endpoint
        assert cache is not None
        self.endpoint = Endpoint(settings.endpoint, settings.name, decoding.endpoint, cache / "replies")
        self.prompts, self.shots, self.decoding = settings.prompts, shots, decoding

    def request(self, direction: str, source: str, sample: int = 0) -> Request:
        temperature = self.decoding.temperature if sample else 0.0
        seed = fingerprint(str(self.decoding.sample_seed), str(sample)) % 2**31 if sample else 0
        return Request(
            messages(self.prompts, direction, self.shots, source), self.decoding.max_new_tokens, temperature, seed
        )

    def __call__(self, direction: str, sources: Sequence[str], sample: int = 0) -> list[Reply]:
        return self.endpoint.complete([self.request(direction, source, sample) for source in sources])

    def estimate(self, rows: Iterable[Row]) -> str:
        decoding = self.decoding
        sure, possible = [], []
        for row in rows:
            direction, is_pair = row.get("direction", FORMALIZE), "direction" not in row
            sure.append(self.request(direction, row["source"]))
            if direction == FORMALIZE and (is_pair or decoding.select == "lean"):
                sure += [self.request(FORMALIZE, row["source"], n + 1) for n in range(decoding.samples)]
            if is_pair:
                sure.append(self.request(INFORMALIZE, row["reference"]))
                possible += [self.request(FORMALIZE, row["source"])] * decoding.round_trip
        return self.endpoint.estimate(sure, possible)
