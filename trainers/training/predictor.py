"""A trained model, loaded once, that answers batches of examples."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from data_pipeline.core.errors import LESS_IN_GENERATING, naming_lack_of_memory
from data_pipeline.core.example import Row
from data_pipeline.core.storage import Location
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.contract.family import Family
from trainers.contract.settings import Decoding
from trainers.modeling.hardware import cast, choose_precision, lay_out_for_decoding, tf32
from trainers.modeling.process_state import no_hub_kernels
from trainers.modeling.weight_files import fetch_trained


@contextmanager
def _generating() -> Iterator[None]:
    with naming_lack_of_memory(LESS_IN_GENERATING), no_hub_kernels(), tf32(False), torch.no_grad():
        yield


class Predictor:
    @naming_lack_of_memory("The model does not fit. Set eval.precision=bf16, or use a device with more memory.")
    @no_hub_kernels()
    def __init__(self, family: Family, folder: Location, device: str, precision: str, decoding: Decoding) -> None:
        local, target = fetch_trained(folder), torch.device(device)
        self.family, self.decoding = family, decoding
        self.tokenizer = Tokenizer(local)
        family.aim_at(device, precision := choose_precision(precision, target))
        with torch.random.fork_rng([]):  # a model may be built at random before its weights are read
            self.model = lay_out_for_decoding(
                cast(family.load_model(local, self.tokenizer), target, precision)
            ).eval()

    @_generating()
    def generate(self, rows: list[Row]) -> list[str]:
        return self.family.generate(self.model, rows, self.tokenizer, self.decoding)

    @_generating()
    def answer(self, rows: list[Row]) -> list[Row]:
        return self.family.answer(self.model, rows, self.tokenizer, self.decoding)

    @_generating()
    def predict(self, rows: list[Row]) -> list[list[Row]]:
        return self.family.predict(self.model, rows, self.tokenizer, self.decoding)

    @_generating()
    def suggest(self, row: Row, steps: list[str]) -> tuple[list[str], bool]:
        return self.family.suggest(self.model, row, steps, self.tokenizer, self.decoding)
