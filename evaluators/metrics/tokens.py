"""Tokenizers. A tokenized text is a string with a character for each token, for numpy and rapidfuzz."""

import functools
import re
from collections.abc import Callable
from typing import Any

# A control sequence, a run of letters, a number, or any other single symbol.
MATH_TOKEN = re.compile(r"\\[A-Za-z]+|\\\S|[^\W\d_]+|\d+(?:\.\d+)?|\S")
_ALNUM_TOKEN = re.compile(r"[a-z0-9]+")
# What mteval-v13a does to a whole text, in this order, before it splits off punctuation.
_REPLACED_IN_13A = {"<skipped>": "", "-\n": "", "&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}
_SYMBOLS_OF_13A = re.escape('!"#$%&()*+/:;<=>?@[\\]^_`{|}~')
_TOKEN_OF_13A = re.compile(f"[{_SYMBOLS_OF_13A}]|[^{_SYMBOLS_OF_13A}]+")


def _split_as_13a(word: str) -> list[str]:
    # Only these three are split off or kept according to their neighbours, which sacrebleu is left to judge.
    if "." in word or "," in word or "-" in word:
        return str(_sacrebleus_rules()(f" {word} ")).split()
    return _TOKEN_OF_13A.findall(word)


@functools.cache
def _sacrebleus_rules() -> Any:
    from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp

    return TokenizerRegexp()


_WORD_SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "math": MATH_TOKEN.findall,
    "13a": _split_as_13a,
    "whitespace": str.split,
    "alnum": lambda word: _ALNUM_TOKEN.findall(word.lower()),
}


class Vocabulary(dict[str, str]):
    """Maps a word to its tokens. No token spans white space, so each distinct word is split only once."""

    def __init__(self, tokenizer: str) -> None:
        self.tokenizer, self._split = tokenizer, _WORD_SPLITTERS[tokenizer]
        self.tokens: list[str] = []
        self._codes: dict[str, str] = {}

    def __missing__(self, word: str) -> str:
        tokens = self._split(word)
        for token in tokens:
            if token not in self._codes:
                self._codes[token] = chr(len(self.tokens))
                self.tokens.append(token)
        self[word] = encoded = "".join(map(self._codes.__getitem__, tokens))
        return encoded

    def encode(self, text: str) -> str:
        if self.tokenizer == "13a":
            text = text.rstrip()
            for old, new in _REPLACED_IN_13A.items():
                text = text.replace(old, new)
        return "".join(map(self.__getitem__, text.split()))

    def decode(self, encoded: str) -> list[str]:
        return [self.tokens[ord(code)] for code in encoded]
