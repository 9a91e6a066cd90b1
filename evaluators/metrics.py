"""Metrics. Each maps a row to a few sufficient statistics, and their sums to a score."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
from sacrebleu.metrics import BLEU

from data_pipeline.languages.wiki import cited_titles

Matrix = npt.NDArray[np.float64]
Line = Mapping[str, Any]

_MATH_TOKEN = re.compile(r"\\[A-Za-z]+|\\\S|[^\W\d_]+|\d+(?:\.\d+)?|\S")
_SENTENCE_BLEU = BLEU(tokenize="none", effective_order=True)


@dataclass(frozen=True)
class Metric:
    statistics: Callable[[Line], Sequence[float]]
    score: Callable[[Matrix], Matrix]
    """From summed statistics, on the last axis."""
    signature: str
    is_mean: bool = True


def _ratio(sums: Matrix) -> Matrix:
    return sums[..., 0] / sums[..., 1]


def _sentence_bleu(line: Line) -> tuple[float, float]:
    prediction, reference = (" ".join(_MATH_TOKEN.findall(line[key])) for key in ("prediction", "reference"))
    return _SENTENCE_BLEU.sentence_score(prediction, [reference]).score, 1


def _grounding(which: int) -> Metric:
    def statistics(line: Line) -> tuple[float, float]:
        written, gold = set(cited_titles(line["prediction"])), set(cited_titles(line["reference"]))
        if not (written and gold):
            return 100.0 * (written == gold), 1
        return 100 * len(written & gold) / (len(written), len(gold), (len(written) + len(gold)) / 2)[which], 1

    return Metric(statistics, _ratio, "mentions:wiki+ref|mean:rows|both-empty:100|one-empty:0")


METRICS = {
    "perplexity": Metric(
        lambda line: (line["nll"], line["target_tokens"]),
        lambda sums: np.exp(_ratio(sums)),
        "per:model-token|end-token:scored",
        is_mean=False,
    ),
    "sentence_bleu": Metric(_sentence_bleu, _ratio, "tok:math|order:4|smooth:exp|eff:yes|mean:rows"),
    "ref_precision": _grounding(0),
    "ref_recall": _grounding(1),
    "ref_f1": _grounding(2),
}
