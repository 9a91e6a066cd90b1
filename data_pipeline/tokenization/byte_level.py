"""Byte-level BPE as GPT-2 and BART have it, which spells any text, and each word by itself."""

import re
from typing import Any

from tokenizers import decoders, pre_tokenizers

# A printable byte is written as itself, and the other bytes, in order, as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + index): byte for index, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
MOST_WORDS = 200_000
# Where the library cuts a text into words. Beyond these characters, its Unicode tables may differ from Python's.
_WORD = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[a-zA-Z]+| ?[0-9]+| ?[^ \t\na-zA-Z0-9]+|[ \t\n]+(?![^ \t\n])|[ \t\n]+")
_UNSURE = re.compile(r"[^ -~\t\n]")


def is_plain(backend: Any) -> bool:
    splitter = backend.pre_tokenizer

    def is_harmless(token: Any) -> bool:
        if token.special:  # no word can be it
            return len(splitter.pre_tokenize_str(token.content)) > 1
        return not (token.lstrip or token.rstrip or token.single_word or _UNSURE.search(token.content))

    return (
        backend.normalizer is None
        and isinstance(splitter, pre_tokenizers.ByteLevel)
        and splitter.use_regex
        and not splitter.add_prefix_space
        and isinstance(backend.decoder, decoders.ByteLevel)
        and None not in map(backend.token_to_id, BYTE_OF)
        and all(map(is_harmless, backend.get_added_tokens_decoder().values()))
    )


class WordCache(dict[str, list[int]]):
    """The library's ids for each word so far. Mathematics has few words, so this is several times faster."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        added = (token.content for token in backend.get_added_tokens_decoder().values() if not token.special)
        self._added = re.compile(f"({'|'.join(map(re.escape, sorted(added, key=len, reverse=True))) or '(?!)'})")

    def __missing__(self, word: str) -> list[int]:
        if len(self) == MOST_WORDS:
            self.clear()
        self[word] = self._backend.encode(word, add_special_tokens=False).ids
        return self[word]

    def encode(self, text: str) -> list[int] | None:
        """For a plain tokenizer. None if the text must go to the library whole."""
        if _UNSURE.search(text):
            return None
        ids: list[int] = []
        for number, part in enumerate(self._added.split(text)):
            for word in [part] if number % 2 else _WORD.findall(part):
                ids += self[word]
        return ids
