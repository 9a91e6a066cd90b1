"""Flesch's reading ease, with each formula as a word of one syllable."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from evaluators.directions import INFORMALIZE
from evaluators.metrics.base import Batch, Matrix, Metric

_DISPLAYS = r"\{(?:equation|align|gather|eqnarray|multline|displaymath)\*?\}"
# A formula that is never closed is given up at the next opening, so that time is linear.
_FORMULA = re.compile(
    r"\\[\\$]|(\$\$[^$]*+\$\$|\$(?:[^$\\]|\\.)*+\$|`[^`]++`"
    r"|\\\((?:[^\\]|\\[^()])*+\\\)|\\\[(?:[^\\]|\\[^\[\]])*+\\\]"
    rf"|\\begin{_DISPLAYS}(?:(?!\\(?:begin|end){_DISPLAYS}).)*+\\end{_DISPLAYS})",
    re.S,
)
_FULL_STOP_INSIDE = re.compile(r"\.\s{0,9}(?:\$\$?|\\[)\]]|\\end\{[a-z*]{5,12}\})\Z")
_OPERATOR = re.compile(r" ?([=+*/^<>≤≥≠≡∈∉⊂⊆∪∩∣×·→↔∧∨−]| - ) ?")
_WORD = re.compile(r"\W*+([^\W\d_]++(?:['’-][^\W\d_]++)*+)\W*+")
_SENTENCE_END = re.compile(r"[.!?][)\"'”’*]{0,3}\Z")
_ABBREVIATIONS = frozenset({"i.e.", "e.g.", "cf.", "resp.", "s.t.", "w.r.t.", "a.e.", "vs."})
_VOWELS = re.compile(r"[aeiouyà-öø-ü]+")
_SILENT_ENDING = re.compile(r"(?:[^aeiouyl]e|[aeiouyl]le|[^aeiouytdl]ed|[^aeiouyscgxzhl]es|[aeiouyl]le[sd])\Z")


def syllables(word: str) -> int:
    """Runs of vowels, less a silent final e, -ed or -es."""
    parts = word.lower().split("-")
    return sum(max(1, len(_VOWELS.findall(part)) - bool(_SILENT_ENDING.search(part[-4:]))) for part in parts)


def _placeholder(found: re.Match[str]) -> str:
    return "0" + "." * bool(_FULL_STOP_INSIDE.search(found[1][-30:])) if found[1] else found[0]


def reading_ease(text: str) -> float | None:
    """None for a text with no word. A formula with no delimiters is held together by its operators."""
    text = _OPERATOR.sub("=", " ".join(_FORMULA.sub(_placeholder, text.replace("**", "")).split()))
    words = [word for word in text.split() if any(map(str.isalnum, word))]
    if not words:
        return None
    ends = (word for word in words[:-1] if _SENTENCE_END.search(word[-4:]))
    sentences = 1 + sum(word.lower().lstrip("(") not in _ABBREVIATIONS for word in ends)
    beats = sum(syllables(plain[1]) if (plain := _WORD.fullmatch(word)) else 1 for word in words)
    return 206.835 - 1.015 * len(words) / sentences - 84.6 * beats / len(words)


def _readability(texts: Callable[[Batch], Iterable[str]], of_references: bool) -> Metric:
    def statistics(batch: Batch) -> Matrix:
        return np.array([(ease or 0, ease is not None) for ease in map(reading_ease, texts(batch))], np.float64)

    side = "reference" if of_references else "prediction"
    return Metric(
        statistics,
        f"of:{side}|measure:flesch-reading-ease|formula:one-word|mean:rows",
        kind="mean",
        bounds=(-np.inf, np.inf),
        direction=INFORMALIZE,
        left_out="the text has no word",
        of_references=of_references,
        tested=not of_references,
        has_best_of=False,
    )


METRICS = {
    "readability": _readability(lambda batch: batch.predictions, False),
    "reference_readability": _readability(lambda batch: (batch.references[row][0] for row in batch.rows), True),
}
