"""The shares of predictions that parse as formulas, and that elaborate."""

from typing import Any

import numpy as np

from evaluators.metrics.base import Batch, Matrix, mean_metric


def _parsed(batch: Batch) -> list[Any]:
    """Beside a reference in prefix notation, a prediction must be in it too: in FOF, any word is a formula."""
    from data_pipeline.languages.tptp.prefix import looks_like_prefix
    from evaluators.checkers.tptp import parse_any

    in_prefix = [any(map(looks_like_prefix, texts)) or None for texts in batch.references]
    return [
        parse_any(text, prefix=in_prefix[row]) for text, row in zip(batch.predictions, batch.rows, strict=True)
    ]


def _accepted(batch: Batch, elaborated: bool) -> Matrix:
    from evaluators.checkers.tptp import judge

    theory = batch.theory.load() if elaborated else None
    formulas = batch.once(_parsed)
    return np.array([100.0 * (judge(formula, theory, closed=elaborated).verdict == "ok") for formula in formulas])


METRICS = {
    "tptp_parse": mean_metric(
        lambda batch: _accepted(batch, False), "grammar:prefix-if-reference-is", per_reference=False, kind="share"
    ),
    "tptp_elaborate": mean_metric(
        lambda batch: _accepted(batch, True),
        "theory:{theory}|closed:yes",
        per_reference=False,
        kind="share",
        needs="theory",
    ),
}
