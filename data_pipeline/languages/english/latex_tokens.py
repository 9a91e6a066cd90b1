"""LaTeX as the tokens that a translation model reads: commands, words and single symbols."""

import re

_LETTER, _LETTER_OR_DIGIT = r"[^\W\d_]", r"[^\W_]"
# A hyphen beside two letters is part of a word: `1-element`, `$X$-valued`. In `n-1` and `x-y` it is a minus.
_HYPHEN = rf"(?:(?<={_LETTER}{{2}})-|-(?={_LETTER}{{2}}))"
_WORD = rf"(?:-(?={_LETTER}{{2}}))?{_LETTER_OR_DIGIT}+(?:{_HYPHEN}{_LETTER_OR_DIGIT}+)*"
_TOKEN = re.compile(rf"\\{_LETTER}+|\\\S|{_WORD}|\S")


def tokenize_latex(text: str) -> list[str]:
    """Only spacing is lost, and the tokens, joined by spaces, are cut into the same tokens again."""
    return _TOKEN.findall(text)
