"""One way from a model's reply to its answer, for `score`, `compare`, `check` and runs."""

from evaluators.cleaning.answer import CAUSES, Answer, Cause
from evaluators.cleaning.english import clean_english
from evaluators.cleaning.lean import clean_lean, with_placeholder

__all__ = ["CAUSES", "Answer", "Cause", "clean_english", "clean_lean", "with_placeholder"]
