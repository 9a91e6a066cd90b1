"""BLEU and chrF as sacrebleu defines them, ROUGE-L as rouge-score does, and edit distances."""

from collections.abc import Callable
from functools import partial

import numpy as np
from rapidfuzz.distance import LCSseq, Levenshtein

from evaluators.metrics.base import Batch, Matrix, Metric, best_of, divide, mean_metric, pairs
from evaluators.metrics.ngrams import clipped_matches, lengths_of, ngram_totals

BLEU_ORDER, CHRF_ORDER, CHRF_BETA = 4, 6, 2
FEW_MATCHES = 5


def bleu_statistics(batch: Batch) -> Matrix:
    """The prediction's length, the nearest reference's, then matches and totals for each order."""
    predictions, references = batch.tokens
    most = int(batch.references_each.max())
    sides = [predictions, *([texts[min(index, len(texts) - 1)] for texts in references] for index in range(most))]
    lengths = lengths_of(predictions)
    nearest = [
        min((abs(len(text) - len(prediction)), len(text)) for text in texts)[1]
        for prediction, texts in zip(predictions, references, strict=True)
    ]
    columns = [lengths, np.array(nearest), clipped_matches(sides, BLEU_ORDER), ngram_totals(lengths, BLEU_ORDER)]
    return np.column_stack(columns).astype(np.float64)


def bleu(sums: Matrix, order: int = BLEU_ORDER, effective_order: bool = False) -> Matrix:
    length, reference_length = sums[..., 0], sums[..., 1]
    matches, totals = sums[..., 2 : 2 + order], sums[..., 2 + BLEU_ORDER : 2 + BLEU_ORDER + order]
    # Exponential smoothing: the first order with no match counts half of one, the next a quarter.
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    orders = (totals > 0).sum(axis=-1)
    log_precision = divide(np.log(divide(smoothed, totals, 1.0)).sum(axis=-1), orders)
    brevity = np.minimum(0, 1 - divide(reference_length, length))
    defined = (matches[..., 0] > 0) & (effective_order | (orders == order))
    return np.where(defined, 100 * np.exp(log_precision + brevity), 0.0)


def _bleu_moved(sums: Matrix, share: float) -> tuple[float, float]:
    """A few perfect rows lift the rarest order, and so the geometric mean, out of proportion."""
    sums = sums[: 2 + 2 * BLEU_ORDER]
    score, lifted = float(bleu(sums)), float(bleu((1 - share) * sums + share * sums[1]))
    # Smoothing puts a floor under a sample's score, which the true score need not have.
    is_smoothed = sums[1 + BLEU_ORDER] < FEW_MATCHES
    return score if is_smoothed else share * score, max(lifted - score, share * (100 - score))


def _sentence_bleu(order: int) -> Metric:
    signature = f"case:mixed|eff:yes|tok:{{tok}}|smooth:exp|order:{order}"
    return mean_metric(
        lambda batch: bleu(batch.once(bleu_statistics), order, True), signature, per_reference=False
    )


def chrf_statistics(batch: Batch) -> Matrix:
    """Character n-grams of the prediction, of its best reference, and of both, for each order."""
    sides = pairs(*batch.mapped(lambda text: "".join(text.split())))
    written, wanted = (ngram_totals(lengths_of(side), CHRF_ORDER) for side in sides)
    statistics = np.hstack([written * (wanted > 0), wanted, clipped_matches(sides, CHRF_ORDER)]).astype(np.float64)
    return statistics[best_of(chrf(statistics), batch.references_each)]


def chrf(sums: Matrix) -> Matrix:
    written, wanted, matches = np.split(sums, 3, axis=-1)
    orders = ((written > 0) & (wanted > 0)).sum(axis=-1)
    precision, recall = (divide(divide(matches, total).sum(axis=-1), orders) for total in (written, wanted))
    return 100 * divide((1 + CHRF_BETA**2) * precision * recall, CHRF_BETA**2 * precision + recall)


def _rouge_l(batch: Batch) -> Matrix:
    predictions, references = pairs(*batch.tokens)
    common = np.array(list(map(LCSseq.similarity, predictions, references)))
    return divide(200 * common, lengths_of(predictions) + lengths_of(references))


def _exact(batch: Batch) -> Matrix:
    return np.where(list(map(str.__eq__, *pairs(*batch.tokens))), 100.0, 0.0)


def _distances(batch: Batch) -> Matrix:
    return np.array(list(map(Levenshtein.distance, *pairs(*batch.tokens))), np.float64)


def _edit_rate(batch: Batch) -> Matrix:
    return divide(100 * batch.once(_distances), np.maximum(*map(lengths_of, pairs(*batch.tokens))))


def _within(edits: int) -> Callable[[Batch], Matrix]:
    return lambda batch: np.where(batch.once(_distances) <= edits, 100.0, 0.0)


_EDIT = "tok:{tok}|distance:levenshtein"

METRICS = {
    "bleu": Metric(
        lambda batch: batch.once(bleu_statistics),
        "case:mixed|eff:no|tok:{tok}|smooth:exp|order:4",
        bleu,
        moved=_bleu_moved,
        score_of_row=partial(bleu, effective_order=True),
    ),
    "sentence_bleu": _sentence_bleu(4),
    "sentence_bleu2": _sentence_bleu(2),
    "chrf": Metric(chrf_statistics, "case:mixed|eff:yes|nc:6|nw:0|space:no|beta:2", chrf, weight=CHRF_ORDER),
    "rouge_l": mean_metric(_rouge_l, "tok:{tok}|measure:f1|stem:no"),
    "exact": mean_metric(_exact, "tok:{tok}|match:tokens", kind="share"),
    "edit": mean_metric(lambda batch: batch.once(_distances), _EDIT, lower_is_better=True, bounds=(0, np.inf)),
    "edit_rate": mean_metric(_edit_rate, f"{_EDIT}|over:longer", lower_is_better=True),
    **{f"edit_le{n}": mean_metric(_within(n), f"{_EDIT}|at-most:{n}", kind="share") for n in (1, 2, 3)},
}
