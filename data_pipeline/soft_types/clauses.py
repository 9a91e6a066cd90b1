"""The shapes that a theory's formulas are taken apart into."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from data_pipeline.languages.tptp.formulas import (
    AND,
    FOR_ALL,
    IMPLIES,
    Apply,
    Formula,
    Quantified,
    Term,
    Variable,
    as_literal,
    conjuncts,
    negation,
    operands_of,
)


class Literal(NamedTuple):
    """That `subject`, the paper's primary term, has a type or lacks it."""

    key: str
    """Polarity, predicate and arity, as in `~empty/1`."""
    subject: Term
    arguments: tuple[Term, ...]

    @classmethod
    def of(cls, formula: Formula) -> "Literal | None":
        found = as_literal(formula)
        if found is None or not (atom := found[1]).arguments:
            return None
        return cls(type_key(found[0], atom.symbol, len(atom.arguments)), atom.arguments[0], atom.arguments[1:])

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.subject, *self.arguments

    @property
    def predicate(self) -> str:
        return self.key.removeprefix("~").rpartition("/")[0]

    def formula(self) -> Formula:
        atom = Apply(self.predicate, self.terms)
        return negation(atom) if self.key[0] == "~" else atom


def type_key(positive: bool, predicate: str, arity: int) -> str:
    return f"{'' if positive else '~'}{predicate}/{arity}"


def opposite(key: str) -> str:
    return key[1:] if key[0] == "~" else f"~{key}"


class Clause(NamedTuple):
    premises: tuple[Literal, ...]
    conclusion: Formula


def literals_in(formula: Formula) -> list[Literal] | None:
    """The parts of a conjunction, if all are literals."""
    parts = [Literal.of(part) for part in conjuncts(formula)]
    return None if None in parts else list(filter(None, parts))


def clauses(
    formula: Formula, premises: tuple[Literal, ...] = (), bound: frozenset[str] = frozenset()
) -> Iterator[Clause]:
    """What is left under universal quantifiers, conjunctions, and implications from literals."""
    if isinstance(formula, Quantified) and formula.quantifier == FOR_ALL and bound.isdisjoint(formula.variables):
        yield from clauses(formula.body, premises, bound.union(formula.variables))
    elif operands_of(formula, AND):
        for part in conjuncts(formula):
            yield from clauses(part, premises, bound)
    elif (sides := operands_of(formula, IMPLIES)) and (more := literals_in(sides[0])):
        yield from clauses(sides[1], (*premises, *more), bound)
    else:
        yield Clause(premises, formula)


def variables_in(terms: Iterable[Term]) -> set[str]:
    names, waiting = set(), list(terms)
    while waiting:
        if isinstance(term := waiting.pop(), Variable):
            names.add(term.name)
        else:
            waiting += term.arguments
    return names


def in_checking_order(
    premises: Sequence[Literal], given: set[str], wanted: set[str]
) -> tuple[Literal, ...] | None:
    """Last first, as Mizar checks arguments, but each only once its subject is known.

    None if a subject or a `wanted` variable would stay unknown.
    """
    known, waiting, ordered = set(given), list(reversed(premises)), []
    while waiting:
        ready = (n for n, premise in enumerate(waiting) if variables_in([premise.subject]) <= known)
        if (index := next(ready, None)) is None:
            return None
        ordered.append(waiting.pop(index))
        known |= variables_in(ordered[-1].arguments)
    return tuple(ordered) if wanted <= known else None
