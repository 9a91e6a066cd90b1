"""Families that ask for more memory than any machine has, or than a GPU has at a chosen point."""

from dataclasses import dataclass, replace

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


def run_out(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@dataclass
class CrampedSettings(two_phase.Settings):
    full_in: str = setting("", "forward, backward, validation, rewrite, before_sum or after_sum.")
    full_at: int = setting(0, "The step, where 0 is the trial.")


class Cramped(two_phase.TwoPhase):
    """There, the last worker has room for one row only. Its first pass of a real step still leaves gradients."""

    Settings = CrampedSettings

    def _is_full(self, point, rows, step):
        chosen = (point, step.number) == (self.settings.full_in, self.settings.full_at)
        return chosen and len(rows) > 1 and step.group.rank == step.group.size - 1

    def phases(self):
        def cramped(rewrite):
            return lambda rows, step: run_out() if self._is_full("rewrite", rows, step) else rewrite(rows, step)

        return [replace(phase, rewrite=cramped(phase.rewrite)) for phase in super().phases()]

    def losses(self, model, rows, step):
        if self._is_full("before_sum", rows, step):
            run_out()
        if self.settings.full_in.endswith("_sum"):
            step.group.summed(torch.ones(1))
        if self._is_full("after_sum", rows, step):
            run_out()
        first_rows = [row["position"] for row in step.whole_batch()[: step.group.size]] if step.number else []
        is_later = rows[0]["position"] not in first_rows

        def half_way(_, inputs):
            if is_later and self._is_full("forward" if model.training else "validation", rows, step):
                run_out()
            if is_later and self._is_full("backward", rows, step) and inputs[0].requires_grad:
                inputs[0].register_hook(run_out)

        with model.next_token.register_forward_pre_hook(half_way):
            return super().losses(model, rows, step)
