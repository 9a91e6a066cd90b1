"""Splits Mizar articles into statements, and abstracts into numbered theorems."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from data_pipeline.languages.mizar.grammar import parse_statement
from data_pipeline.languages.mizar.syntax import Introduction, untyped_names
from data_pipeline.languages.mizar.tokens import IDENTIFIER, Lexicon, MizarSyntaxError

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
    theorem_line: int
    """That of the word `theorem` before it, or 0."""


class Theorem(NamedTuple):
    article: str
    """In upper case, as in `SPPOL_2:28`."""
    number: int
    tokens: list[str]
    """They end in `;`."""
    reservations: list[str]
    """The tokens of one `reserve x for T ;` after another. Each type uses only the names before it."""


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


def statements(text: str, lexicon: Lexicon) -> Iterator[Statement]:
    """What follows `begin`, without labels, justifications, block words and the names of proof obligations."""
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
                        yield Statement(first_line, [*tokens, ";"], theorem_line)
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


class _Reservation(NamedTuple):
    type_tokens: list[str]
    needs: list[str]


def _reserved_names(statement: Statement, lexicon: Lexicon) -> Iterator[tuple[str, _Reservation]]:
    try:
        body = parse_statement(statement.tokens, lexicon).body
    except MizarSyntaxError as error:
        problem = f"in the reservation that starts here, {error.problem}"
        raise MizarSyntaxError(statement.line, 1, problem) from error
    assert isinstance(body, Introduction)
    for segment in body.segments:
        assert segment.type_tokens
        reservation = _Reservation(statement.tokens[segment.type_tokens], list(untyped_names(segment.type)))
        yield from ((name, reservation) for name in segment.names)


def _reservations(names: list[str], reserved: dict[str, _Reservation]) -> list[str]:
    tokens: list[str] = []
    seen: set[str] = set()
    waiting = [(name, False) for name in reversed(names)]
    while waiting:
        name, ready = waiting.pop()
        if ready:
            tokens += ["reserve", name, "for", *reserved[name].type_tokens, ";"]
        elif name in reserved and name not in seen:
            seen.add(name)
            waiting += [(name, True), *((used, False) for used in reversed(reserved[name].needs))]
    return tokens


def _theorem_name(line: str, number: int) -> tuple[str, int]:
    code, _, comment = line.partition("::")
    if name := _THEOREM_COMMENT.match(comment):
        return name[1].upper(), int(name[2])
    raise MizarSyntaxError(number, len(code) + 1, "expected a comment such as `:: TARSKI:2`")


def _names_to_reserve(tokens: list[str], lexicon: Lexicon) -> list[str]:
    try:
        return list(untyped_names(parse_statement(tokens, lexicon)))
    except MizarSyntaxError:
        return tokens  # a reservation too many changes no meaning


def theorems(abstract_text: str, lexicon: Lexicon) -> Iterator[Theorem]:
    """The theorems of an abstract, where a comment such as `:: SPPOL_2:28` numbers each."""
    lines = abstract_text.split("\n")
    reserved: dict[str, _Reservation] = {}
    for statement in statements(abstract_text, lexicon):
        if statement.tokens[0] == "reserve":
            reserved.update(_reserved_names(statement, lexicon))
        elif statement.theorem_line:
            article, number = _theorem_name(lines[statement.theorem_line - 1], statement.theorem_line)
            lines[statement.theorem_line - 1] = ""  # a comment names one theorem
            needed = _reservations(_names_to_reserve(statement.tokens, lexicon), reserved)
            yield Theorem(article, number, statement.tokens, needed)
