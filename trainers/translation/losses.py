"""The family's losses. A row holds, under the name of each, its pairs by the language of their targets."""

from collections.abc import Mapping

import torch

from data_pipeline.core.example import Row
from trainers.contract.phase import Step
from trainers.translation.model import UNASKED, Pair, Translator
from trainers.translation.settings import BACK_TRANSLATION, BLEU_GAP, MASKED, TARGET, TRANSLATION


def _pairs(row: Row, name: str) -> Mapping[int, Pair]:
    return {TARGET: Pair(row["source_ids"], row["target_ids"])} if name == TRANSLATION else row[name]


def counts(rows: list[Row], step: Step) -> dict[str, int]:
    def count(name: str, row: Row) -> int:
        if name == BLEU_GAP:
            return len(row[name])
        return sum(len(pair.target) - pair.target.count(UNASKED) for pair in _pairs(row, name).values())

    return {name: sum(count(name, row) for row in rows) for name in step.weights}


def losses(model: Translator, rows: list[Row], step: Step) -> dict[str, torch.Tensor]:
    def of_language(name: str, language: int) -> torch.Tensor:
        pairs = [found[language] for row in rows if language in (found := _pairs(row, name))]
        reads = 1 - language if name in (TRANSLATION, BACK_TRANSLATION) else language
        # The decoder of a language that these rows lack still runs, for nothing, or ZeRO hangs.
        stand_in = Pair([model.eos_id] * 2, [model.eos_id] * 2)
        total = model.losses(pairs or [stand_in], reads, None if name == MASKED else language, summed=True)
        return total * bool(pairs)

    def total(name: str) -> torch.Tensor:
        if name == BLEU_GAP:
            return torch.full([], sum(sum(row[name]) for row in rows), device=step.device)
        return torch.stack([of_language(name, language) for language in model.written]).sum()

    zero = torch.zeros(1, device=step.device, requires_grad=True)
    totals = model(zero, lambda: torch.stack([total(name).float() for name in step.weights]))
    return dict(zip(step.weights, totals, strict=True))
