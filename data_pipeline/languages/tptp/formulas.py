"""First-order formulas: the one type that FOF, THF and prefix notation are read into and printed from."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

MAX_DEPTH = 400
MAX_CHARACTERS = 1 << 20
EQUALS, NOT, AND, OR, IMPLIES, IFF, FOR_ALL, EXISTS = "=", "~", "&", "|", "=>", "<=>", "!", "?"
BINARY = (IMPLIES, IFF, "<=", "<~>", "~|", "~&")


class Variable(NamedTuple):
    name: str


class Apply(NamedTuple):
    """A term or an atom, by its place. A symbol that needs quotes keeps them."""

    symbol: str
    arguments: tuple["Term", ...] = ()


class Connective(NamedTuple):
    """`&` and `|` take two operands or more, so that a long chain without brackets is not deep."""

    symbol: str
    operands: tuple["Formula", ...]


class Quantified(NamedTuple):
    quantifier: str
    variables: tuple[str, ...]
    body: "Formula"


Term = Variable | Apply
Formula = Apply | Connective | Quantified
Tree = Term | Formula
TRUE = Apply("$true")


class Malformed(ValueError):
    """Text that is no formula, or one past the limits. The message gives line, column and what was expected."""


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Enough stack for any walk over a tree of `MAX_DEPTH`, however deep the caller is."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(before + 16 * MAX_DEPTH)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def negation(formula: Formula) -> Formula:
    return Connective(NOT, (formula,))


def conjunction(parts: list[Formula]) -> Formula:
    """Nested to the right, as MPTP writes a type."""
    joined = parts[-1]
    for part in reversed(parts[:-1]):
        joined = Connective(AND, (part, joined))
    return joined


def operands_of(formula: Formula, symbol: str) -> tuple[Formula, ...]:
    """Empty unless that is its outermost connective."""
    return formula.operands if isinstance(formula, Connective) and formula.symbol == symbol else ()


def conjuncts(formula: Formula) -> list[Formula]:
    found, waiting = [], [formula]
    while waiting:
        part = waiting.pop()
        if isinstance(part, Connective) and part.symbol == AND:
            waiting += reversed(part.operands)
        else:
            found.append(part)
    return found


def as_literal(formula: Formula) -> tuple[bool, Apply] | None:
    """The polarity and the atom, of an atom under any number of negations."""
    positive = True
    while isinstance(formula, Connective) and formula.symbol == NOT:
        positive, formula = not positive, formula.operands[0]
    return (positive, formula) if isinstance(formula, Apply) else None


def children(tree: Tree) -> tuple[Tree, ...]:
    if isinstance(tree, Variable):
        return ()
    return (tree.body,) if isinstance(tree, Quantified) else tree[1]


def subtrees(tree: Tree) -> Iterator[Tree]:
    waiting = [tree]
    while waiting:
        yield (tree := waiting.pop())
        waiting += reversed(children(tree))


def depth(tree: Tree) -> int:
    """Each variable of a quantifier is a level, as it is in prefix notation."""
    deepest, waiting = 0, [(tree, 0)]
    while waiting:
        tree, above = waiting.pop()
        level = above + (len(tree.variables) if isinstance(tree, Quantified) else 1)
        deepest = max(deepest, level)
        waiting += [(child, level) for child in children(tree)]
    return deepest


def _note_free(tree: Tree, bound: frozenset[str], found: dict[str, None]) -> None:
    if isinstance(tree, Quantified):
        _note_free(tree.body, bound.union(tree.variables), found)
    elif not isinstance(tree, Variable):
        for child in tree[1]:
            _note_free(child, bound, found)
    elif tree.name not in bound:
        found[tree.name] = None


def free_variables(tree: Tree) -> list[str]:
    """In order of first use."""
    found: dict[str, None] = {}
    with room_to_recurse():
        _note_free(tree, frozenset(), found)
    return list(found)


class Use(NamedTuple):
    symbol: str
    arity: int
    is_predicate: bool


def signature(formula: Formula) -> list[Use]:
    """Each way in which a formula uses a symbol other than `=`: predicates first."""
    uses: dict[tuple[str, int, bool], None] = {}
    formulas, terms = [formula], list[Term]()
    for part in formulas:
        if isinstance(part, Apply):
            uses[part.symbol, len(part.arguments), True] = None
            terms += part.arguments
        else:
            formulas += part.operands if isinstance(part, Connective) else (part.body,)
    for term in terms:
        if isinstance(term, Apply):
            uses[term.symbol, len(term.arguments), False] = None
            terms += term.arguments
    return [Use(*use) for use in uses if use[0] != EQUALS]


def substituted(term: Term, values: Mapping[str, Term]) -> Term:
    if isinstance(term, Variable):
        return values.get(term.name, term)
    return Apply(term.symbol, tuple([substituted(argument, values) for argument in term.arguments]))


def is_numeral(symbol: str) -> bool:
    return symbol[0] in "+-0123456789"


def is_object(symbol: str) -> bool:
    """A numeral or a text in double quotes, which takes no arguments and is never a formula."""
    return symbol[0] == '"' or is_numeral(symbol)
