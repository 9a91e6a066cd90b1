"""One way from a model's reply to its answer, for `score`, `compare`, `check` and runs."""

from evaluators.cleaning.answer import CAUSES, Answer
from evaluators.cleaning.cleaners import answer_in
from evaluators.cleaning.english import clean_english
from evaluators.cleaning.lean import clean_lean, clean_lean_reference, with_placeholder
from evaluators.cleaning.reply import clean_reply, looks_like_a_reply
from evaluators.results import Cause

__all__ = [
    "CAUSES",
    "Answer",
    "Cause",
    "answer_in",
    "clean_english",
    "clean_lean",
    "clean_lean_reference",
    "clean_reply",
    "looks_like_a_reply",
    "with_placeholder",
]
