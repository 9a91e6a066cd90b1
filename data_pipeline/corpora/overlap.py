"""Finds the sentences that give away a held-out statement, however they are spaced or cut."""

import re
from collections.abc import Iterable, Sequence

from data_pipeline.languages.mizar.tokens import IDENTIFIER, Lexicon

LONG = 40
"""From so many characters, a key also gives away the texts that it is part of."""
_PROBE = LONG // 2

_LATEX_LAYOUT = re.compile(r"\\(?:ds|displaystyle|left|right|mathop|quad|qquad)(?![A-Za-z])|\\[ ,;!]|[\s${}.,:;]")
_LATEX_LINK = re.compile(r"\s*(?:Then|Thus|Hence|So|Therefore)\b")
_MIZAR_LINKS = ("then", "thus", "hence", "assume", "suppose", "that")


def latex_key(sentence: str) -> str:
    link = _LATEX_LINK.match(sentence)
    return _LATEX_LAYOUT.sub("", sentence[link.end() if link else 0 :]).lower()


def _claim(tokens: Sequence[str]) -> list[str]:
    start = next((at for at, token in enumerate(tokens) if token not in _MIZAR_LINKS), 0)
    return ["being" if token == "be" else token for token in tokens[start:] if token != ";"]


def mizar_key(tokens: Sequence[str]) -> str:
    """Without spaces, so that it does not depend on the vocabularies that cut the text."""
    return "".join(_claim(tokens))


def renamed_mizar_key(tokens: Sequence[str], lexicon: Lexicon) -> str:
    """The same for statements that differ only in the names of their variables."""
    names: dict[str, str] = {}
    return " ".join(
        names.setdefault(token, f"${len(names)}") if lexicon.kind(token) == IDENTIFIER else token
        for token in _claim(tokens)
    )


class Overlap:
    """A key is in it if it equals one of the given keys, holds a long one, or is long and is part of one."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = set(keys) - {""}
        self._long = sorted(key for key in self._keys if len(key) >= LONG)
        self._joined = "\0".join(self._long)
        self._probes = {key[at : at + _PROBE] for key in self._long for at in range(len(key) - _PROBE + 1)}

    def __contains__(self, key: str) -> bool:
        if key in self._keys:
            return True
        # A shared stretch of LONG characters holds one of these pieces whole, and few sentences have any.
        if len(key) < LONG or self._probes.isdisjoint(key[at : at + _PROBE] for at in range(0, len(key), _PROBE)):
            return False
        return key in self._joined or any(part in key for part in self._long)
