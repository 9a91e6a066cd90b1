"""A row's predictions and references: from cells to the texts that metrics compare."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from data_pipeline.core.errors import InputError
from data_pipeline.readers.tables import as_text
from evaluators.cleaning.answer import CAUSES
from evaluators.results import Cause

MAX_TEXT_CHARACTERS = 200_000
MAX_TEXTS_IN_A_ROW = 1024
MAX_SAMPLES = 16_384

Texts = tuple[str, ...]


class NoAnswer(str):
    """The empty prediction of a reply that holds no answer."""

    cause: Cause


class CutOff(str):
    """A prediction that reached the limit of tokens."""


def _no_answer(cause: Cause) -> NoAnswer:
    (text := NoAnswer()).cause = cause
    return text


_NO_ANSWERS = {cause: _no_answer(cause) for cause in CAUSES}


def require_few(count: int, place: str, what: str) -> None:
    if count > (limit := MAX_SAMPLES if what == "prediction" else MAX_TEXTS_IN_A_ROW):
        raise InputError(f"{place}: {count:,} {what}s in one row. The limit is {limit:,}.")


def read_texts(cells: Sequence[Any], place: str, what: str, keep_unicode: bool) -> Texts:
    """The texts of some cells, each of which may hold a list."""
    items = (item for cell in cells for item in (cell if isinstance(cell, list | tuple | np.ndarray) else [cell]))
    texts = [as_text(item, place, f"the {what}") for item in items]
    require_few(len(texts), place, what)
    if texts and (longest := max(map(len, texts))) > MAX_TEXT_CHARACTERS:
        raise InputError(f"{place}: the {what} has {longest:,} characters. The limit is {MAX_TEXT_CHARACTERS:,}.")
    if not keep_unicode:
        texts = [unicodedata.normalize("NFC", text) for text in texts]  # NFKC would make ℝ an R
    return tuple("" if text.isspace() else text for text in texts) or ("",)


def without_gaps(references: Texts) -> Texts:
    """An empty reference among several is none. An empty prediction is an answer, and keeps its place."""
    return tuple(filter(None, references)) or ("",)


def answers(replies: Texts, language: str | None, header: str) -> Texts:
    if not language:
        return replies
    from evaluators.cleaning.cleaners import answer_in  # with the grammar of Lean, which few need

    found = (answer_in(reply, language, header) for reply in replies)
    return tuple(_NO_ANSWERS[answer.no_answer] if answer.no_answer else answer.scored for answer in found)


def reference_answers(references: Texts, language: str | None, header: str) -> Texts:
    """Lean is cut down as predictions are. Other references are no replies, and stay."""
    if language != "lean":
        return references
    from evaluators.cleaning.lean import clean_lean_reference

    return tuple(clean_lean_reference(text, header) for text in references)


def marked(prediction: str, no_answer: Any, is_cut_off: bool) -> str:
    """With what a run has recorded of it."""
    if not prediction:
        return _NO_ANSWERS[no_answer] if isinstance(no_answer, str) and no_answer in CAUSES else prediction
    return CutOff(prediction) if is_cut_off else prediction


def same_but_for_spacing(ours: Texts, theirs: Texts) -> bool:
    def words(texts: Texts) -> list[list[str]]:
        return sorted(unicodedata.normalize("NFC", text).split() for text in texts)

    return ours == theirs or words(ours) == words(theirs)
