"""Syntax trees of Mizar statements. Parentheses leave no trace in them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias


class Variable(NamedTuple):
    name: str  # also `it` and `$1`


class Numeral(NamedTuple):
    digits: str


class Application(NamedTuple):
    symbol: str
    left: tuple[Term, ...]
    right: tuple[Term, ...]


class Bracketed(NamedTuple):
    opening: str
    closing: str
    arguments: tuple[Term, ...]


class PrivateFunctor(NamedTuple):
    name: str
    arguments: tuple[Term, ...]


class Aggregate(NamedTuple):
    """`RelStr (# X, R #)`"""

    structure: str
    fields: tuple[Term, ...]


class Selection(NamedTuple):
    """`the carrier of X`, `the RelStr of X`, or `the carrier` among a structure's fields."""

    selector: str
    owner: Term | None


class Choice(NamedTuple):
    """`the Element of X`"""

    type: Type


class Qua(NamedTuple):
    term: Term
    type: Type


class Fraenkel(NamedTuple):
    term: Term
    segments: tuple[Segment, ...]
    condition: Formula


class Adjective(NamedTuple):
    symbol: str
    negated: bool
    arguments: tuple[Term, ...]


class Type(NamedTuple):
    adjectives: tuple[Adjective, ...]
    symbol: str
    preposition: str  # `of`, `over`, or empty where there is no argument
    arguments: tuple[Term, ...]


class Segment(NamedTuple):
    """`x, y being T`. With no type, the names have their reserved ones."""

    names: tuple[str, ...]
    type: Type | None
    type_tokens: slice | None = None


class Relation(NamedTuple):
    symbol: str
    left: tuple[Term, ...]
    right: tuple[Term, ...]


class HasAdjectives(NamedTuple):
    subject: Term
    adjectives: tuple[Adjective, ...]


class HasType(NamedTuple):
    subject: Term
    type: Type


class PrivatePredicate(NamedTuple):
    name: str
    arguments: tuple[Term, ...]


class Constant(NamedTuple):
    word: str  # `thesis`, `contradiction`, or the `...` of `P[1] & ... & P[n]`


class Negation(NamedTuple):
    formula: Formula


class Connection(NamedTuple):
    connective: str
    parts: tuple[Formula, ...]


class Quantified(NamedTuple):
    quantifier: str
    segments: tuple[Segment, ...]
    condition: Formula | None  # between `st` and `holds`
    body: Formula


Term: TypeAlias = (
    Variable | Numeral | Application | Bracketed | PrivateFunctor | Aggregate | Selection | Choice | Qua | Fraenkel
)
Formula: TypeAlias = (
    Relation | HasAdjectives | HasType | PrivatePredicate | Constant | Negation | Connection | Quantified
)
Expression: TypeAlias = Term | Formula | Type


class Claim(NamedTuple):
    formula: Formula
    steps: tuple[Term, ...]  # each after a `.=`


class Assumption(NamedTuple):
    keyword: str  # assume, suppose or case
    conditions: tuple[Formula, ...]


class Introduction(NamedTuple):
    keyword: str  # let, given, consider or reserve
    segments: tuple[Segment, ...]
    conditions: tuple[Formula, ...]


class Naming(NamedTuple):
    keyword: str  # set, take or reconsider
    items: tuple[tuple[str | None, Term], ...]
    type: Type | None


class PerCases(NamedTuple):
    pass


class PrivateDefinition(NamedTuple):
    name: str
    parameters: tuple[Type, ...]
    body: Term | Formula


class Definiens(NamedTuple):
    keyword: str  # means or equals
    label: str | None
    cases: tuple[tuple[Term | Formula, Formula], ...]  # each `value if guard`
    otherwise: Term | Formula | None  # the whole of it where there are no cases


class Definition(NamedTuple):
    redefines: bool
    pattern: Expression
    type: Type | None
    definiens: Definiens | None


class Abbreviation(NamedTuple):
    """`mode Subset of X is Element of bool X`"""

    pattern: Type
    meaning: Type


class Structure(NamedTuple):
    ancestors: tuple[Type, ...]
    pattern: Type
    fields: tuple[Segment, ...]


class Synonym(NamedTuple):
    opposite: bool
    new: Expression
    old: Expression


class Existence(NamedTuple):
    adjectives: tuple[Adjective, ...]
    type: Type


class Implication(NamedTuple):
    given: tuple[Adjective, ...]
    implied: tuple[Adjective, ...]
    type: Type


class TermCluster(NamedTuple):
    term: Term
    adjectives: tuple[Adjective, ...]
    type: Type | None


class Identification(NamedTuple):
    keyword: str  # identify or reduce
    left: Term
    right: Term
    conditions: tuple[Formula, ...]


class Sethood(NamedTuple):
    type: Type


class SchemeParameter(NamedTuple):
    names: tuple[str, ...]
    arguments: tuple[Type, ...]
    result: Type | None  # None for a predicate


class Scheme(NamedTuple):
    name: str  # may be empty
    parameters: tuple[SchemeParameter, ...]
    conclusion: Formula
    premises: tuple[Formula, ...]


ProofStep: TypeAlias = Claim | Assumption | Introduction | Naming | PerCases | PrivateDefinition
Registration: TypeAlias = Existence | Implication | TermCluster | Sethood
Body: TypeAlias = (
    ProofStep | Definition | Abbreviation | Structure | Synonym | Registration | Identification | Scheme
)


class Sentence(NamedTuple):
    link: str  # then, thus, hence, or empty
    body: Body


def height(tree: tuple[object, ...]) -> int:
    """The most nodes on one path from the root."""
    highest = 0
    waiting = [(tree, 1)]
    while waiting:
        node, level = waiting.pop()
        highest = max(highest, level)
        waiting += [(part, level + (type(part) is not tuple)) for part in node if isinstance(part, tuple)]
    return highest


def untyped_names(tree: object, typed: frozenset[str] = frozenset()) -> Iterator[str]:
    """The variables whose type must come from a reservation, in order and with repeats."""
    if isinstance(tree, Variable):
        if tree.name not in typed:
            yield tree.name
    elif isinstance(tree, Quantified | Fraenkel):
        for segment in tree.segments:
            yield from untyped_names(segment.type, typed) if segment.type else segment.names
            typed = typed.union(segment.names)
        scope = (tree.condition, tree.body) if isinstance(tree, Quantified) else (tree.term, tree.condition)
        yield from untyped_names(scope, typed)
    elif isinstance(tree, tuple):
        for part in tree:
            yield from untyped_names(part, typed)
