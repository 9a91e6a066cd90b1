"""One way from a model's reply to its answer, for `score`, `compare`, `check` and runs."""

from evaluators.cleaning.answer import CAUSES, Answer, Cause
from evaluators.cleaning.english import clean_english
from evaluators.cleaning.lean import clean_lean, clean_lean_reference, with_placeholder
from evaluators.cleaning.reply import clean_reply, looks_like_a_reply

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


def answer_in(raw: str, language: str, header: str = "") -> Answer:
    """`language` is `lean`, `english` or `reply`, as `--clean` names it."""
    if language == "lean":
        return clean_lean(raw, header)
    return clean_english(raw) if language == "english" else clean_reply(raw)
