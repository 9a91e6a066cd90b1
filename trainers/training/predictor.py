"""A trained model, loaded once, that answers batches of examples."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from data_pipeline.core.errors import LESS_IN_GENERATING, naming_lack_of_memory
from data_pipeline.core.example import Row
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.family import Family, as_answer
from trainers.contract.protocols import EngineChoice, Engines, NextSteps, Streaming, optional
from trainers.contract.settings import Decoding
from trainers.modeling.hardware import cast, choose_precision, tf32
from trainers.modeling.linear import lay_out_for_decoding
from trainers.modeling.process_state import no_hub_kernels
from trainers.modeling.weight_files import fetch_trained


def _placed(family: Family, folder: Location, device: str, precision: str) -> Family:
    precision = choose_precision(precision, torch.device(device))
    return dataclasses.replace(family, device=device, precision=precision, trained=folder)


@no_hub_kernels()
def load_trained(family: Family, folder: Location, device: str, precision: str) -> tuple[Family, Any, Tokenizer]:
    """The family on that device, its model in evaluation mode, and its tokenizer."""
    local, family = fetch_trained(folder), _placed(family, folder, device, precision)
    with torch.random.fork_rng([]):  # a model may be built at random before its weights are read
        model = family.load_model(local, tokenizer := Tokenizer(local))
    return family, cast(model, torch.device(device), family.precision).eval(), tokenizer


@contextmanager
def _generating() -> Iterator[None]:
    with naming_lack_of_memory(LESS_IN_GENERATING), no_hub_kernels(), tf32(False), torch.no_grad():
        yield


class Predictor:
    @naming_lack_of_memory("The model does not fit. Set eval.precision=bf16, or use a device with more memory.")
    def __init__(
        self,
        family: Family,
        folder: Location,
        device: str,
        precision: str,
        decoding: Decoding,
        engine: EngineChoice | None = None,
    ) -> None:
        self.decoding, self._is_served = decoding, bool(engine and engine.is_server)
        if engine and self._is_served:
            self.family, self.tokenizer = (
                _placed(family, folder, device, precision),
                Tokenizer(fetch_trained(folder)),
            )
            self.model = optional(self.family, Engines).served_model(self.tokenizer, decoding, engine)
        else:
            self.family, model, self.tokenizer = load_trained(family, folder, device, precision)
            self.model = lay_out_for_decoding(model)

    def close(self) -> None:
        if self._is_served:
            self.model.close()

    @_generating()
    def answer(self, rows: list[Row]) -> list[Row]:
        return list(map(as_answer, self.family.generate(self.model, rows, self.tokenizer, self.decoding)))

    def generate(self, rows: list[Row]) -> list[str]:
        return [answer["prediction"] for answer in self.answer(rows)]

    @_generating()
    def predict(self, rows: list[Row]) -> list[list[Row]]:
        return self.family.predict(self.model, rows, self.tokenizer, self.decoding)

    def stream(self, rows: list[Row]) -> Iterator[tuple[int, list[Row]]]:
        """Each row's index and lines, in the order in which they are done."""
        if isinstance(self.family, Streaming):
            with _generating():
                yield from self.family.stream(self.model, rows, self.tokenizer, self.decoding)
        else:
            yield from enumerate(self.predict(rows))

    @_generating()
    def suggest(self, row: Row, steps: list[str]) -> tuple[list[str], bool]:
        assert isinstance(self.family, NextSteps)
        return self.family.suggest(self.model, row, steps, self.tokenizer, self.decoding)
