"""The share of problems whose final answer is right: of one reply, and by the vote of its samples."""

import functools
from collections import Counter
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evaluators.metrics.base import Batch, Matrix, Metric

if TYPE_CHECKING:
    from evaluators.checkers.answers.judge import Reading

UNREAD = "have no final answer, and score 0"
TOO_HARD = "passed math-verify's limit of time or memory, and are taken as wrong"
UNGROUPED = "passed math-verify's limit of time or memory in a vote, and count only with their own spelling"
AS_TEXT = "have a reference that math-verify does not read as mathematics, and are compared with it as texts"


class _Graded(NamedTuple):
    answers: list["Reading | None"]
    verdicts: list[bool | None]
    """None where a limit was passed."""
    counts: list[bool]
    """For each row, whether a reference has an answer."""


def _graded(batch: Batch) -> _Graded:
    from evaluators.checkers.answers.judge import shared_judge
    from evaluators.cleaning.final_answer import final_answer

    judge = shared_judge()

    @functools.cache
    def read(text: str, is_reference: bool, is_cut_off: bool) -> "Reading | None":
        return judge.read(final) if (final := final_answer(text, is_reference, is_cut_off)) else None

    def verdict(answer: "Reading | None", row: int) -> bool | None:
        found = {judge.is_right(reference, answer) for reference in references[row]} if answer else set()
        return True in found or (None if None in found else False)

    references = [
        [found for text in texts if (found := read(text, True, False)) and not found.is_too_hard]
        for texts in batch.references
    ]
    answers = [
        read(text, False, is_cut) for text, is_cut in zip(batch.predictions, batch.cut_off.tolist(), strict=True)
    ]
    verdicts = list(map(verdict, answers, batch.rows))
    as_text = [any(one.final.is_word or not one.is_understood for one in found) for found in references]
    batch.remarks[UNREAD] = np.array([answer is None for answer in answers]) & ~batch.unanswered
    batch.remarks[TOO_HARD] = np.array([verdict is None for verdict in verdicts])
    batch.remarks[AS_TEXT] = np.array(as_text)[batch.rows]
    return _Graded(answers, verdicts, list(map(bool, references)))


def _right(batch: Batch) -> Matrix:
    _, verdicts, counts = batch.once(_graded)
    return np.array(
        [(100 * bool(verdict), counts[row]) for verdict, row in zip(verdicts, batch.rows, strict=True)], np.float64
    )


def _majority(batch: Batch) -> Matrix:
    """The chance that a sample from the largest group is right. Of several such groups, each is as likely."""
    from evaluators.checkers.answers.judge import shared_judge

    answers, verdicts, counts = batch.once(_graded)
    batch.remarks[UNGROUPED] = ungrouped = np.zeros(len(answers), bool)
    found = np.zeros((len(batch.draws), 2))
    for position, draws in enumerate(batch.draws):
        found[position, 1] = counts[position % len(counts)]
        voters = [(at, answer) for at in draws if (answer := answers[at])]
        if not (right := {answer for at, answer in voters if verdicts[at]}):
            continue
        too_hard = {answer for at, answer in voters if verdicts[at] is None}
        groups = shared_judge().groups((answer for _, answer in voters), too_hard)
        most = max(map(Counter.total, groups))
        shares = (sum(group[answer] for answer in right) / most for group in groups if group.total() == most)
        found[position, 0] = 100 * fmean(shares)
        ungrouped[[at for at, answer in voters if answer in too_hard and verdicts[at] is not None]] = True
    return found


_ANSWER = Metric(
    _right,
    "answer:last|math-verify:{math_verify}|mean:rows",
    kind="share",
    needs="math_verify",
    left_out=r"no final answer can be read in their references, which must be one, or mark it with \boxed or ####",
    names_left_out=True,
)
METRICS = {
    "answer": _ANSWER,
    "answer_majority": replace(
        _ANSWER,
        statistics=_majority,
        signature=f"vote:majority|ties:mean|{_ANSWER.signature}",
        has_best_of=False,
        votes=True,
    ),
}
