"""A trained model, loaded once, that answers batches of examples."""

import dataclasses
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from data_pipeline.core.errors import LESS_FOR_ONE_ROW, lack_of_memory, naming_lack_of_memory
from data_pipeline.core.example import Row
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.family import Family, as_answer
from trainers.contract.protocols import EngineChoice, Engines, NextSteps, Streaming, optional
from trainers.contract.settings import Decoding
from trainers.modeling.deferred import deferring_weights
from trainers.modeling.hardware import cast, choose_precision, chosen_kernels
from trainers.modeling.linear import lay_out_for_decoding
from trainers.modeling.process_state import no_hub_kernels
from trainers.modeling.weight_files import fetch_trained


def _placed(family: Family, folder: Location, device: str, precision: str) -> Family:
    precision = choose_precision(precision, torch.device(device))
    return dataclasses.replace(family, device=device, precision=precision, trained=folder)


@no_hub_kernels()
def load_trained(
    family: Family, folder: Location, device: str, precision: str, gpus: int = 1
) -> tuple[Family, Any, Tokenizer]:
    """The family on that device, its model in evaluation mode, and its tokenizer."""
    local, family = fetch_trained(folder), _placed(family, folder, device, precision)
    # An actor sees its own GPUs alone, and works on the first.
    others = tuple(f"{torch.device(device).type}:{number}" for number in range(1, gpus))
    family = dataclasses.replace(family, other_devices=others)
    # An adapter's base and a model on several GPUs go to their devices as they load.
    loading = nullcontext if family.settings.reads_base() or family.other_devices else deferring_weights
    with torch.random.fork_rng([]), loading():  # a model may be built at random before its weights are read
        model = family.load_model(local, tokenizer := Tokenizer(local))
    return family, cast(model, torch.device(device), family.precision).eval(), tokenizer


@contextmanager
def _generating() -> Iterator[None]:
    with naming_lack_of_memory(LESS_FOR_ONE_ROW), no_hub_kernels(), chosen_kernels(tf32=False), torch.no_grad():
        yield


class Predictor:
    @naming_lack_of_memory("The model does not fit. Set eval.precision=bf16, or use more memory or GPUs.")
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
        self.halved_to: int | None = None
        """The batch size, once memory has run out."""
        if engine and self._is_served:
            self.family, self.tokenizer = (
                _placed(family, folder, device, precision),
                Tokenizer(fetch_trained(folder)),
            )
            self.model = optional(self.family, Engines).served_model(self.tokenizer, decoding, engine)
        else:
            gpus = engine.workers if engine else 1
            self.family, model, self.tokenizer = load_trained(family, folder, device, precision, gpus)
            self.model = lay_out_for_decoding(model)

    def close(self) -> None:
        if self._is_served:
            self.model.close()

    def answer(self, rows: list[Row]) -> list[Row]:
        return list(map(as_answer, self._in_batches(self.family.generate, rows)))

    def generate(self, rows: list[Row]) -> list[str]:
        return [answer["prediction"] for answer in self.answer(rows)]

    def predict(self, rows: list[Row]) -> list[list[Row]]:
        return self._in_batches(self.family.predict, rows)

    def stream(self, rows: list[Row]) -> Iterator[tuple[int, list[Row]]]:
        """Each row's index and lines, in the order in which they are done."""
        if not isinstance(self.family, Streaming):
            yield from enumerate(self.predict(rows))
            return
        left = dict(enumerate(rows))
        while indices := list(left):
            with _generating(), self._halving(self.decoding.batch_size):
                for n, lines in self.family.stream(self.model, [*left.values()], self.tokenizer, self.decoding):
                    del left[indices[n]]
                    yield indices[n], lines
                return

    def _in_batches(self, work: Callable[..., Iterable[Any]], rows: list[Row]) -> list[Any]:
        done: list[Any] = []
        start = 0
        while batch := rows[start : start + (self.halved_to or len(rows))]:
            # An engine makes its own batches of the rows' samples.
            size = self.decoding.batch_size if isinstance(self.family, Streaming) else len(batch)
            with _generating(), self._halving(size):
                done += list(work(self.model, batch, self.tokenizer, self.decoding))
                start += len(batch)
        return done

    @contextmanager
    def _halving(self, size: int) -> Iterator[None]:
        """If a batch of this size runs out of memory, later ones are half as large, and the caller tries again."""
        try:
            yield
        except Exception as error:
            if size == 1 or not lack_of_memory(error):
                raise
            self.halved_to, tokens = size // 2, max(1, self.decoding.batch_tokens // 2)
            self.decoding = dataclasses.replace(self.decoding, batch_size=self.halved_to, batch_tokens=tokens)
            traceback.clear_frames(error.__traceback__)  # they hold the batch's tensors

    @_generating()
    def suggest(self, row: Row, steps: list[str]) -> tuple[list[str], bool]:
        assert isinstance(self.family, NextSteps)
        return self.family.suggest(self.model, row, steps, self.tokenizer, self.decoding)
