"""A parser of Mizar's terms, types and formulas. It never backtracks."""

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from data_pipeline.languages.mizar import formats, syntax
from data_pipeline.languages.mizar.syntax import Adjective, Formula, Segment, Term, Type
from data_pipeline.languages.mizar.tokens import (
    ATTRIBUTE,
    FUNCTOR,
    IDENTIFIER,
    LEFT_BRACKET,
    MODE,
    NUMERAL,
    PREDICATE,
    RESERVED,
    RIGHT_BRACKET,
    SELECTOR,
    STRUCTURE,
    Lexicon,
    MizarSyntaxError,
    shown,
)

MAX_TOKENS = 5000
MAX_DEPTH = 80  # keeps the parser, and all that walks its trees, far from Python's limit on recursion

END = "end of the statement"
_LOCUS = "locus"
_BUILT_IN_KINDS = {
    "=": PREDICATE,
    "set": MODE,
    "[": LEFT_BRACKET,
    "]": RIGHT_BRACKET,
    "it": _LOCUS,
    **{f"${number}": _LOCUS for number in range(1, 11)},
}
_STARTS_OPERAND = frozenset({IDENTIFIER, NUMERAL, _LOCUS, LEFT_BRACKET, "(", "{", "the"})
_ONLY_IN_FORMULAS = frozenset({PREDICATE, "is", "thesis", "contradiction"})
_CONNECTIVE_LEVELS = {"implies": 1, "iff": 1, "or": 2, "&": 3}
_BINARY = ("=", "<>", "in")
_BEING = ("being", "be")

Item = TypeVar("Item")
Operands = tuple[Term, ...]


def _kind(token: str, lexicon: Lexicon) -> str:
    kind = lexicon.kind(token)
    return _BUILT_IN_KINDS.get(token, token) if kind == RESERVED else kind


class ExpressionParser:
    """Errors are on line 1, at a column of the tokens joined by spaces."""

    def __init__(self, tokens: Sequence[str], lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.tokens = [*tokens[: MAX_TOKENS + 1], END, END]
        self.at = self._depth = 0
        if len(tokens) > MAX_TOKENS:
            problem = f"expected at most {MAX_TOKENS:,} tokens"
            raise MizarSyntaxError(1, self._column(MAX_TOKENS), problem, "too long")
        # A reserved word or sign is its own kind, but for the few that act as symbols do.
        self.kinds = [*(_kind(token, lexicon) for token in tokens), END, END]
        self._parentheses_around_formulas: set[int] = set()
        self._parentheses_around_types: set[int] = set()
        if "(" in self.kinds:
            self._classify_parentheses()

    def _classify_parentheses(self) -> None:
        opened: list[int] = []
        around_terms: set[int] = set()
        around_formulas, around_types = self._parentheses_around_formulas, self._parentheses_around_types
        for at, kind in enumerate(self.kinds):
            if kind in ("(", "{"):
                opened.append(at)
            elif not opened:
                continue
            elif kind in (")", "}"):
                inner = opened.pop()
                if kind == ")" and opened and inner in around_formulas:
                    around_formulas.add(opened[-1])
                elif kind == ")" and opened and inner in around_types and opened[-1] not in around_terms:
                    around_types.add(opened[-1])
            elif kind in _ONLY_IN_FORMULAS or (kind == IDENTIFIER and self.tokens[at + 1] == "["):
                around_formulas.add(opened[-1])
            elif kind in ("the", "qua"):
                around_terms.add(opened[-1])
            elif self._is_radix(at) and opened[-1] not in around_terms:
                around_types.add(opened[-1])

    def _column(self, at: int) -> int:
        return sum(map(len, self.tokens[:at])) + at + 1

    def fail(self, expected: str) -> NoReturn:
        found = f"the {END}" if self.kinds[self.at] == END else shown(self.tokens[self.at])
        raise MizarSyntaxError(1, self._column(self.at), f"expected {expected}, found {found}")

    def refuse_depth(self) -> NoReturn:
        problem = f"expected at most {MAX_DEPTH} levels of nesting"
        raise MizarSyntaxError(1, self._column(self.at), problem, "too deep")

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self.refuse_depth()

    def advance(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, *words: str) -> str:
        return self.advance() if self.tokens[self.at] in words else ""

    def expect(self, *words: str) -> str:
        return self.accept(*words) or self.fail(" or ".join(f"`{word}`" for word in words))

    def expect_kind(self, kind: str, description: str) -> str:
        return self.advance() if self.kinds[self.at] == kind else self.fail(description)

    def name(self) -> str:
        return self.expect_kind(IDENTIFIER, "an identifier")

    def several(self, item: Callable[[], Item], separator: str = ",") -> tuple[Item, ...]:
        items = [item()]
        while self.accept(separator):
            items.append(item())
        return tuple(items)

    def enclosed(self, opening: str, item: Callable[[], Item], closing: str) -> tuple[Item, ...]:
        self.expect(opening)
        items = () if self.tokens[self.at] == closing else self.several(item)
        self.expect(closing)
        return items

    def _starts_operand(self, at: int) -> bool:
        return self.kinds[at] in _STARTS_OPERAND or (self.kinds[at] == STRUCTURE and self.kinds[at + 1] == "(#")

    def _starts_term(self, at: int) -> bool:
        return self.kinds[at] == FUNCTOR or self._starts_operand(at)

    def _is_radix(self, at: int) -> bool:
        return self.kinds[at] == MODE or (self.kinds[at] == STRUCTURE and self.kinds[at + 1] != "(#")

    def starts_radix(self) -> bool:
        return self._is_radix(self.at) or self.at in self._parentheses_around_types

    def term(self) -> Term:
        terms = self._term_or_list()
        return terms[0] if len(terms) == 1 else self.fail("a functor for the arguments before")

    def _term_or_list(self) -> Operands:
        self._descend()
        operands: list[Operands] = []
        waiting: list[tuple[str, str]] = []
        complete = False
        while True:
            start = self.at
            while self.kinds[self.at] == FUNCTOR:
                self.at += 1
            operand_follows = self._starts_operand(self.at)
            if self.at > start:
                symbols = tuple(self.tokens[start : self.at])
                for symbol, role in zip(symbols, formats.roles(symbols, complete, operand_follows), strict=True):
                    self._push(symbol, role, operands, waiting)
            elif not complete and not operand_follows:
                self.fail("a term")
            elif complete:
                operand_follows = False
            complete = True
            if operand_follows:
                operands.append(self._operand())
                continue
            while waiting:
                _apply(*waiting.pop(), operands)
            if len(operands[0]) > 1 or not self.accept("qua"):
                self._depth -= 1
                return operands[0]
            operands[0] = (syntax.Qua(operands[0][0], self.type_in_list()),)

    def _push(self, symbol: str, role: str, operands: list[Operands], waiting: list[tuple[str, str]]) -> None:
        if role == formats.CONSTANT:
            operands.append((syntax.Numeral("0") if symbol == "0" else syntax.Application(symbol, (), ()),))
            return
        if role != formats.PREFIX:
            priority = self.lexicon.priority
            # Priorities do not decide who gets a list of arguments: few functors take one on their left.
            if waiting and len(operands[-1]) > 1 and not formats.takes_list(symbol, waiting[-1][1]):
                _apply(*waiting.pop(), operands)
            while waiting and len(operands[-1]) == 1 and priority(waiting[-1][0]) >= priority(symbol):
                _apply(*waiting.pop(), operands)
        if role == formats.POSTFIX:
            _apply(symbol, role, operands)
        else:
            waiting.append((symbol, role))

    def _operand(self) -> Operands:
        kind, token = self.kinds[self.at], self.advance()
        if kind == "(":
            terms = self.several(self.term)
            self.expect(")")
            return terms
        if kind == IDENTIFIER and self.kinds[self.at] == "(":
            return (syntax.PrivateFunctor(token, self.enclosed("(", self.term, ")")),)
        if kind in (IDENTIFIER, _LOCUS):
            return (syntax.Variable(token),)
        if kind == NUMERAL:
            return (syntax.Numeral(token),)
        if kind == LEFT_BRACKET:
            terms = self.several(self.term)
            return (syntax.Bracketed(token, self.expect_kind(RIGHT_BRACKET, "a closing bracket"), terms),)
        if kind == STRUCTURE:
            return (syntax.Aggregate(token, self.enclosed("(#", self.term, "#)")),)
        return (self._after_brace() if kind == "{" else self._after_the(),)

    def _after_brace(self) -> Term:
        terms = self.several(self.term)
        if len(terms) > 1 or self.kinds[self.at] not in ("where", ":"):
            return syntax.Bracketed("{", self.expect("}"), terms)
        segments: tuple[Segment, ...] = ()
        while self.accept("where"):
            segments += self.segments(("is", *_BEING))
        self.expect(":")
        fraenkel = syntax.Fraenkel(terms[0], segments, self.formula())
        self.expect("}")
        return fraenkel

    def starts_selection(self, at: int) -> bool:
        """Whether the `the` before this place leads to a part of a structure, and not to a type."""
        return self.kinds[at] == SELECTOR or (self.kinds[at] == STRUCTURE and self.kinds[at + 1] == "of")

    def _after_the(self) -> Term:
        if self.starts_selection(self.at):
            selector = self.advance()
            return syntax.Selection(selector, self.term() if self.accept("of") else None)
        return syntax.Choice(self.type_in_list())

    def adjectives(self) -> tuple[Adjective, ...]:
        found = []
        while not self.starts_radix() and (
            self.kinds[self.at] in (ATTRIBUTE, "non") or self._starts_term(self.at)
        ):
            negated = bool(self.accept("non"))
            arguments: Operands = ()
            if self.kinds[self.at] != ATTRIBUTE:
                arguments = sum(self.several(self._term_or_list), ())
            found.append(Adjective(self.expect_kind(ATTRIBUTE, "an attribute"), negated, arguments))
        return tuple(found)

    def type(self, takes_more: Callable[[str, int], bool] | None = None) -> Type:
        """`takes_more` says whether a comma after a mode and so many arguments leads to another argument."""
        self._descend()
        found = self._radix(self.adjectives(), takes_more)
        self._depth -= 1
        return found

    def _radix(self, adjectives: tuple[Adjective, ...], takes_more: Callable[[str, int], bool] | None) -> Type:
        if not self.starts_radix():
            self.fail("a type")
        if self.accept("("):
            inner = self.type()
            self.expect(")")
            return inner._replace(adjectives=adjectives + inner.adjectives)
        mode = self.advance()
        preposition = self.accept("of", "over")
        arguments = [self.term()] if preposition else []
        while arguments and self.kinds[self.at] == "," and self._starts_term(self.at + 1):
            if takes_more and not takes_more(mode, len(arguments)):
                break
            self.at += 1
            arguments.append(self.term())
        return Type(adjectives, mode, preposition, tuple(arguments))

    def type_in_list(self) -> Type:
        """A type that a comma and a term or a type may follow."""
        return self.type(lambda mode, count: count < formats.argument_counts(mode)[1])

    def _is_argument(self, mode: str, count: int, binders: tuple[str, ...]) -> bool:
        """Tells `Function of X, Y, a being set` from `Subset of X, a, b being set`, at the comma after `X`."""
        name, after = self.tokens[self.at + 1 : self.at + 3]
        if self.kinds[self.at + 1] != IDENTIFIER or self.kinds[self.at + 2] in (FUNCTOR, "(", "qua"):
            return True
        if after in binders:
            return False
        if "for" in binders and after != ",":
            return True
        least, most = formats.argument_counts(mode)
        if count < least:
            return True
        if after == "," and self.kinds[self.at + 3] != IDENTIFIER:
            return True
        known = name in self.tokens[: self.at]
        unlike_the_next = after != "," or not formats.named_alike(name, self.tokens[self.at + 3])
        return (known or unlike_the_next) if count < most else (known and unlike_the_next and after == ",")

    def segments(self, binders: tuple[str, ...] = _BEING) -> tuple[Segment, ...]:
        def segment() -> Segment:
            names = self.several(self.name)
            if not self.accept(*binders):
                return Segment(names, None)
            start = self.at
            found = self.type(lambda mode, count: self._is_argument(mode, count, binders))
            return Segment(names, found, slice(start, self.at))

        return self.several(segment)

    def formula(self, level: int = 1) -> Formula:
        self._descend()
        left = self._unary()
        while (found := _CONNECTIVE_LEVELS.get(self.kinds[self.at], 0)) >= level:
            connective = self.advance()
            parts = [left, self._part(found + 1)]
            while found > 1 and self.accept(connective):
                parts.append(self._part(found + 1))
            left = syntax.Connection(connective, tuple(parts))
            if found == 1:
                break
        self._depth -= 1
        return left

    def _part(self, level: int) -> Formula:
        if level > 2 and self.kinds[self.at] == "..." and self.kinds[self.at + 1] == self.kinds[self.at - 1]:
            return syntax.Constant(self.advance())
        return self.formula(level)

    def _unary(self) -> Formula:
        kind = self.kinds[self.at]
        if kind == "not":
            self.at += 1
            return syntax.Negation(self.formula(max(_CONNECTIVE_LEVELS.values()) + 1))
        if kind in ("for", "ex"):
            return self._quantified()
        if kind in ("thesis", "contradiction"):
            return syntax.Constant(self.advance())
        if kind == "(" and self.at in self._parentheses_around_formulas:
            self.at += 1
            inner = self.formula()
            self.expect(")")
            return inner
        if kind == IDENTIFIER and self.tokens[self.at + 1] == "[":
            return syntax.PrivatePredicate(self.advance(), self.enclosed("[", self.term, "]"))
        return self.atom()

    def _quantified(self) -> Formula:
        quantifier = self.advance()
        segments = self.segments()
        condition = None
        if quantifier == "ex":
            self.expect("st")
        else:
            condition = self.formula() if self.accept("st") else None
            if self.kinds[self.at] not in ("for", "ex"):
                self.expect("holds")
        return syntax.Quantified(quantifier, segments, condition, self.formula())

    def atom(self) -> Formula:
        leads = self.kinds[self.at] == PREDICATE and self.tokens[self.at] not in _BINARY
        left = () if leads else self.several(self.term)
        found: Formula
        if len(left) == 1 and self.accept("is"):
            negated = self.accept("not")
            adjectives = self.adjectives()
            if adjectives and not self.starts_radix():
                found = syntax.HasAdjectives(left[0], adjectives)
            else:
                found = syntax.HasType(left[0], self._radix(adjectives, None))
        else:
            negated = self.accept("does", "do") and self.expect("not")
            symbol = self.expect_kind(PREDICATE, "a predicate or `is`")
            right = self.several(self.term) if symbol in _BINARY or self._starts_term(self.at) else ()
            found = syntax.Relation(symbol if symbol == "=" else self.lexicon.symbols[symbol].text, left, right)
        return syntax.Negation(found) if negated else found


def _apply(symbol: str, role: str, operands: list[Operands]) -> None:
    right = () if role == formats.POSTFIX else operands.pop()
    left = () if role == formats.PREFIX else operands.pop()
    operands.append((syntax.Application(symbol, left, right),))
