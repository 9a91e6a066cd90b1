"""A trained model, loaded once, that answers batches of examples."""

import torch

from data_pipeline.example import Row
from data_pipeline.storage import Location
from data_pipeline.tokenizer import Tokenizer
from trainers.family import Family
from trainers.hardware import allow_tf32, cast, choose_precision, lay_out_for_decoding
from trainers.settings import Decoding


class Predictor:
    def __init__(self, family: Family, folder: Location, device: str, precision: str, decoding: Decoding) -> None:
        local, target = folder.fetch(), torch.device(device)
        self.family, self.decoding = family, decoding
        self.tokenizer = Tokenizer(local)
        family.aim_at(device, precision := choose_precision(precision, target))
        allow_tf32(False)
        self.model = lay_out_for_decoding(cast(family.load_model(local, self.tokenizer), target, precision)).eval()

    @torch.no_grad()
    def generate(self, rows: list[Row]) -> list[str]:
        return self.family.generate(self.model, rows, self.tokenizer, self.decoding)

    @torch.no_grad()
    def answer(self, rows: list[Row]) -> list[Row]:
        return self.family.answer(self.model, rows, self.tokenizer, self.decoding)

    @torch.no_grad()
    def predict(self, rows: list[Row]) -> list[list[Row]]:
        return self.family.predict(self.model, rows, self.tokenizer, self.decoding)

    @torch.no_grad()
    def suggest(self, row: Row, steps: list[str]) -> tuple[list[str], bool]:
        return self.family.suggest(self.model, row, steps, self.tokenizer, self.decoding)
