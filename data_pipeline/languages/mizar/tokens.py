"""The tokens of Mizar. Which strings are symbols depends on the vocabularies that an article names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from data_pipeline.core.errors import InputError, printable, suggest

FUNCTOR, PREDICATE, MODE, STRUCTURE, SELECTOR, ATTRIBUTE, LEFT_BRACKET, RIGHT_BRACKET = KINDS = tuple("ORMGUVKL")
RESERVED, IDENTIFIER, NUMERAL = "reserved", "identifier", "numeral"
DEFAULT_PRIORITY = 64
MAX_PRIORITY = 255

RESERVED_WORDS = frozenset(
    """
    according aggregate and antonym as associativity assume asymmetry attr be begin being by canceled case cases
    cluster coherence commutativity compatibility connectedness consider consistency constructors contradiction
    correctness def deffunc define definition definitions defpred does end environ equals ex exactly existence for
    from func given hence hereby holds idempotence identify if iff implies involutiveness irreflexivity is it let
    means mode non not notation notations now of or otherwise over per pred prefix projectivity proof provided
    qua reconsider redefine reduce reducibility reflexivity registration registrations requirements reserve sch
    scheme schemes section selector set sethood st struct such suppose symmetry synonym take that the then
    theorem theorems thesis thus to transitivity uniqueness vocabularies when where with wrt
    , ; : ( ) [ ] { } = & -> .= ... (# #) $1 $2 $3 $4 $5 $6 $7 $8 $9 $10
    """.split()  # noqa: SIM905
)

_WORD = re.compile(r"[A-Za-z0-9_']+")
_START = re.compile(r"[A-Za-z0-9]+|.", re.DOTALL)  # the letters and digits at a place, or else the one sign there
_JOINERS = ("_", "'")
_UNSPACED = re.compile(r"[^ \t\r\f\x1a]+")
_SYMBOL_LINE = re.compile(rf"([{''.join(KINDS)}])([!-~]+)(?: +([!-~]+))?")
_COUNTS_LINE = re.compile(r"G\d+ K\d+ L\d+ M\d+ O\d+ R\d+ U\d+ V\d+")
_MAX_CACHED = 100_000


class MizarSyntaxError(InputError):
    def __init__(self, line: int, column: int, problem: str, reason: str = "syntax error") -> None:
        super().__init__(line, column, problem)
        self.line, self.column, self.problem = line, column, problem
        self.reason = reason
        """Without the details, to count by."""

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.problem}"


class Symbol(NamedTuple):
    kind: str
    """Its letter in `mml.vct`, one of `KINDS`."""
    text: str
    priority: int = DEFAULT_PRIORITY
    infinitive: str = ""
    """What a predicate may become after `does not`."""


def shown(text: str) -> str:
    """A piece of the input, fit for a message."""
    return f"`{printable(text[:40])}{'...' if len(text) > 40 else ''}`"


def _code(line: str) -> str:
    # The published abstracts have a few comments `::$N ...` that lost a colon.
    return line.partition("::")[0].partition(":$N")[0]


def _matched(pattern: re.Pattern[str], text: str, at: int = 0) -> str:
    found = pattern.match(text, at)
    return found[0] if found else ""


class Lexicon:
    """The symbols that one text may use."""

    def __init__(self, symbols: Iterable[Symbol]) -> None:
        self.symbols = {symbol.text: symbol for symbol in symbols}
        self.symbols |= {symbol.infinitive: symbol for symbol in self.symbols.values() if symbol.infinitive}
        self._kinds = {text: symbol.kind for text, symbol in self.symbols.items()}
        self._kinds.update(dict.fromkeys(RESERVED_WORDS, RESERVED))
        # A symbol loses to a longer identifier, so only those that begin with the whole identifier count.
        self._by_start: dict[str, list[str]] = {}
        for text in sorted(self._kinds, key=len, reverse=True):
            self._by_start.setdefault(_matched(_START, text), []).append(text)
        self._cache: dict[str, list[str]] = {}

    def kind(self, token: str) -> str:
        """One of `KINDS`, `RESERVED`, `NUMERAL` or `IDENTIFIER`; empty for what is no token."""
        if kind := self._kinds.get(token):
            return kind
        if not _WORD.fullmatch(token):
            return ""
        return NUMERAL if token.isdigit() and (token == "0" or token[0] != "0") else IDENTIFIER

    def priority(self, functor: str) -> int:
        return self.symbols[functor].priority

    def lines(self, text: str) -> Iterator[list[str]]:
        """The tokens of each line."""
        cache = self._cache
        for number, line in enumerate(text.split("\n"), 1):
            tokens: list[str] = []
            for unspaced in _UNSPACED.findall(_code(line)):
                tokens += cache.get(unspaced) or self._split_and_cache(unspaced, line, number)
            yield tokens

    def _symbol_at(self, text: str, at: int, start: str) -> str:
        for symbol in self._by_start.get(start, ()):
            if text.startswith(symbol, at):
                return symbol
        return ""

    def _token_at(self, text: str, at: int) -> str:
        start = _matched(_START, text, at)
        token = self._symbol_at(text, at, start) if start in self._by_start else ""
        if not token:
            if not (start.isalnum() and start.isascii()):
                return _matched(_WORD, text, at)
            token = start
        # `1_G` is `1_` and `G`, and `['a,b']` has no `b'`. Only a `_` or `'` that no symbol claims joins its word.
        end = at + len(token)
        after = text[end : end + 1]
        if after in _JOINERS and _WORD.fullmatch(token) and not self._symbol_at(text, end, after):
            return _matched(_WORD, text, at)
        return token

    def _split_and_cache(self, unspaced: str, line: str, number: int) -> list[str]:
        tokens = []
        at = 0
        while at < len(unspaced):
            token = self._token_at(unspaced, at)
            if not token:
                column = next(found.start() for found in _UNSPACED.finditer(_code(line)) if found[0] == unspaced)
                expected = "expected a word, a numeral or a symbol of the vocabularies"
                raise MizarSyntaxError(number, column + at + 1, f"{expected}, found {shown(unspaced[at])}")
            tokens.append(token)
            at += len(token)
        if len(self._cache) >= _MAX_CACHED:
            self._cache.clear()
        self._cache[unspaced] = tokens
        return tokens


def _symbol_of_line(line: str, number: int) -> Symbol:
    found = _SYMBOL_LINE.fullmatch(line)
    if not found:
        expected = f"a letter of {''.join(KINDS)} and a symbol"
        raise MizarSyntaxError(number, 1, f"expected {expected}, found {shown(line)}")
    kind, text, extra = found.groups()
    if extra is None or kind == PREDICATE:
        return Symbol(kind, text, infinitive=extra or "")
    if kind != FUNCTOR or not extra.isdigit() or len(extra) > 3 or int(extra) > MAX_PRIORITY:
        expected = f"a priority from 0 to {MAX_PRIORITY}" if kind == FUNCTOR else "the end of the line"
        raise MizarSyntaxError(number, found.start(3) + 1, f"expected {expected}, found {shown(extra)}")
    return Symbol(kind, text, int(extra))


def _directive_names(article_text: str) -> Iterator[tuple[str, int, int]]:
    """Each name in a `vocabularies` directive, with its line and column."""
    inside = False
    for number, line in enumerate(article_text.split("\n"), 1):
        for found in re.finditer(r"[\w']+|;", _code(line)):
            if found[0] == "begin":
                return
            if found[0] in ("vocabularies", ";"):
                inside = found[0] != ";"
            elif inside:
                yield found[0], number, found.start() + 1


class Vocabularies:
    """All the vocabularies of a library, from the text of its `mml.vct`."""

    def __init__(self, text: str) -> None:
        self.symbols: dict[str, list[Symbol]] = {}
        """By the article's name in upper case, in the file's order."""
        current = None
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if line.startswith("#"):
                current = self.symbols.setdefault(line[1:].upper(), [])
            elif line and current is None:
                raise MizarSyntaxError(number, 1, f"expected `#` and a vocabulary's name, found {shown(line)}")
            elif line and current is not None and not _COUNTS_LINE.fullmatch(line):
                current.append(_symbol_of_line(line, number))
        self._whole: Lexicon | None = None

    def of_article(self, article_text: str) -> Lexicon:
        names = {"HIDDEN": None}
        for name, line, column in _directive_names(article_text):
            if name.upper() not in self.symbols:
                hint = suggest(name[:40], self.symbols)
                problem = f"expected a vocabulary of mml.vct, found {shown(name)}. {hint}"
                raise MizarSyntaxError(line, column, problem.strip())
            names[name.upper()] = None
        return Lexicon(symbol for name in names for symbol in self.symbols.get(name, ()))

    def whole(self) -> Lexicon:
        """Every vocabulary at once, for text that comes with no article."""
        if self._whole is None:
            self._whole = Lexicon(symbol for symbols in self.symbols.values() for symbol in symbols)
        return self._whole
