"""Splits Mizar articles into statements, and abstracts into numbered theorems."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_pipeline.languages.mizar_tokens import IDENTIFIER, Lexicon, MizarSyntaxError

_BLOCK_WORDS = frozenset({"begin", "end", "definition", "registration", "notation", ";"})
_OPENS_REASONING = frozenset({"now", "hereby"})
_LINKS = frozenset({"then", "thus", "hence"})
_BEFORE_LABEL = _LINKS | {"assume", "that", "and", "suppose", "case", "provided"}
_SAY_NOTHING_ALONE = frozenset(
    """
    canceled existence uniqueness coherence compatibility consistency correctness reducibility associativity
    asymmetry commutativity connectedness idempotence involutiveness irreflexivity projectivity reflexivity
    sethood symmetry transitivity
    """.split()  # noqa: SIM905
)
_MARKS = _BLOCK_WORDS | _OPENS_REASONING | {"proof", "theorem", "by", "from", ".=", ":"}
_THEOREM_COMMENT = re.compile(r"\s*(\w+):(\d{1,9})\b")


class Statement(NamedTuple):
    line: int
    tokens: list[str]
    """They end in `;`."""


class Theorem(NamedTuple):
    article: str
    """In upper case, as in `SPPOL_2:28`."""
    number: int
    tokens: list[str]
    """They end in `;`."""
    reservations: list[str]
    """The tokens of one `reserve x for T ;` after another. Each type uses only the names before it."""


class _Piece(NamedTuple):
    line: int
    tokens: list[str]
    theorem_line: int  # of the word `theorem` before it, or 0


def _drop_label(tokens: list[str], lexicon: Lexicon) -> bool:
    """Takes off the label that a colon after these tokens would close, if there is one."""
    if not tokens or lexicon.kind(tokens[-1]) != IDENTIFIER:
        return False
    if len(tokens) == 1 or tokens[-2] in _BEFORE_LABEL:
        del tokens[-1]
        return True
    if tokens[-3:-1] in (["means", ":"], ["equals", ":"]):
        del tokens[-2:]
        return True
    return False


def _says_something(tokens: list[str]) -> bool:
    return bool(tokens) and (tokens[0] not in _SAY_NOTHING_ALONE or tokens[:2] == ["sethood", "of"])


def _end_of(text: str, expected: str) -> MizarSyntaxError:
    column = len(text) - text.rfind("\n")
    return MizarSyntaxError(text.count("\n") + 1, column, f"expected {expected}, found the end of the text")


def _pieces(text: str, lexicon: Lexicon) -> Iterator[_Piece]:
    tokens: list[str] = []
    begun = justifying = False
    first_line = theorem_line = 0
    for number, line in enumerate(lexicon.lines(text), 1):
        if not begun:
            if "begin" not in line:
                continue
            begun, line = True, line[line.index("begin") :]
        for token in line:
            if token in _MARKS:
                if token in (";", "proof"):
                    if _says_something(tokens):
                        yield _Piece(first_line, [*tokens, ";"], theorem_line)
                    tokens, justifying, theorem_line = [], False, 0
                    continue
                if token in ("by", "from", ".="):
                    justifying = token != ".="
                elif token == ":":
                    if justifying or _drop_label(tokens, lexicon):
                        continue
                elif len(tokens) <= 2 and _LINKS.issuperset(tokens):
                    tokens, theorem_line = [], number if token == "theorem" else 0
                    continue
            if not justifying:
                if not tokens:
                    first_line = number
                tokens.append(token)
    if not begun:
        raise _end_of(text, "`begin`")
    if tokens:
        raise _end_of(text, f"the `;` of the statement on line {first_line}")


def statements(article_text: str, lexicon: Lexicon) -> Iterator[Statement]:
    """What follows `begin`, without labels, justifications, block words and the names of proof obligations."""
    return (Statement(piece.line, piece.tokens) for piece in _pieces(article_text, lexicon))


def _names_before(tokens: Sequence[str], end: int, lexicon: Lexicon) -> int:
    """Where the list of names that stops before `end` starts."""
    start = end - 1
    while start >= 2 and tokens[start - 1] == "," and lexicon.kind(tokens[start - 2]) == IDENTIFIER:
        start -= 2
    return (
        start + 2 if tokens[start - 1] not in ("for", "ex", "where", "reserve", ",") and start < end - 1 else start
    )


def _reserved_types(tokens: list[str], lexicon: Lexicon) -> Iterator[tuple[str, list[str]]]:
    marks = [at for at, token in enumerate(tokens) if token == "for"]
    starts = [_names_before(tokens, at, lexicon) for at in marks]
    for start, mark, stop in zip(starts, marks, [*starts[1:], len(tokens)], strict=True):
        yield from ((name, tokens[mark + 1 : stop - 1]) for name in tokens[start:mark:2])


def _untyped_names(tokens: list[str], lexicon: Lexicon) -> list[str]:
    marks = [at for at, token in enumerate(tokens) if token == "being"]
    typed = {name for at in marks for name in tokens[_names_before(tokens, at, lexicon) : at]}
    return [token for token in tokens if token not in typed]


def _reservations(names: list[str], reserved: dict[str, list[str]]) -> list[str]:
    tokens: list[str] = []
    seen: set[str] = set()
    waiting = [(name, False) for name in reversed(names)]
    while waiting:
        name, ready = waiting.pop()
        if ready:
            tokens += ["reserve", name, "for", *reserved[name], ";"]
        elif name in reserved and name not in seen:
            seen.add(name)
            waiting += [(name, True), *((used, False) for used in reversed(reserved[name]))]
    return tokens


def theorems(abstract_text: str, lexicon: Lexicon) -> Iterator[Theorem]:
    """The theorems of an abstract, where a comment such as `:: SPPOL_2:28` numbers each."""
    lines = abstract_text.split("\n")
    reserved: dict[str, list[str]] = {}
    for piece in _pieces(abstract_text, lexicon):
        if piece.tokens[0] == "reserve":
            reserved.update(_reserved_types(piece.tokens, lexicon))
        elif piece.theorem_line:
            code, _, comment = lines[piece.theorem_line - 1].partition("::")
            name = _THEOREM_COMMENT.match(comment)
            if not name:
                raise MizarSyntaxError(
                    piece.theorem_line, len(code) + 1, "expected a comment such as `:: TARSKI:2`"
                )
            needed = _reservations(_untyped_names(piece.tokens, lexicon), reserved)
            yield Theorem(name[1].upper(), int(name[2]), piece.tokens, needed)
