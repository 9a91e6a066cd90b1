"""A family that asks for more memory than any machine has."""

from dataclasses import dataclass

import numpy as np
import torch

from data_pipeline import setting
from tests.support import two_phase

EXBIBYTE = 1 << 60


@dataclass
class Settings(two_phase.Settings):
    hungry_in: str = setting("", "The method that runs out of memory.")


class Hungry(two_phase.TwoPhase):
    Settings = Settings

    def make_examples(self, records, tokenizer):
        np.empty(EXBIBYTE * (self.settings.hungry_in == "make_examples"), np.uint8)
        return super().make_examples(records, tokenizer)

    def losses(self, model, rows, step):
        torch.empty(EXBIBYTE * (self.settings.hungry_in == "losses"), dtype=torch.uint8)
        return super().losses(model, rows, step)

    def generate(self, model, rows, tokenizer, decoding):
        torch.empty(EXBIBYTE * (self.settings.hungry_in == "generate"), dtype=torch.uint8)
        return super().generate(model, rows, tokenizer, decoding)
