"""A theory, sorted into function types, the type hierarchy, redefinitions and patterns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from data_pipeline.core.errors import InputError
from data_pipeline.languages.tptp.formulas import (
    EQUALS,
    IFF,
    Apply,
    Formula,
    Quantified,
    Term,
    Use,
    Variable,
    free_variables,
    operands_of,
    room_to_recurse,
    signature,
    substituted,
    subtrees,
)
from data_pipeline.soft_types.clauses import (
    Clause,
    Literal,
    clauses,
    in_checking_order,
    literals_in,
    opposite,
    variables_in,
)

AXIOM, DEFINITION = "axiom", "definition"
MAX_PREMISES = 1000
MAX_REDEFINITIONS = 100
"""In a chain, each redefining the next."""
MAX_CACHED_TRIGGERS = 200_000

SELF = Variable("self")
"""In a premise, the very term that a rule is tried on. That may only be a redefinition of the rule's subject."""

Head = tuple[str, int]
"""A symbol and its arity."""


class Annotated(NamedTuple):
    name: str
    role: str
    formula: Formula


@dataclass(frozen=True, slots=True)
class Rule:
    """Gives types to its subject: a variable in the type hierarchy, and an application in a function type."""

    subject: Term
    premises: tuple[Literal, ...]
    conclusions: tuple[Literal, ...]
    needs: int
    """A bit for each type that the subject must have."""
    gives: int
    """The bits of the conclusions if none has arguments, and so nothing can be gained twice; or else -1."""


class Definition(NamedTuple):
    name: str
    pattern: Apply
    guards: tuple[Literal, ...]
    meaning: Term | Formula


class Redefinition(NamedTuple):
    original: str
    places: tuple[int, ...]
    """Which of the new symbol's arguments the original takes."""
    guarded: bool = False


def _head(term: Apply) -> Head:
    return term.symbol, len(term.arguments)


def _kept_places(new: Sequence[Term], original: Sequence[Term]) -> tuple[int, ...] | None:
    distinct = all(isinstance(term, Variable) for term in new) and len(set(new)) == len(new)
    if distinct and len(set(original)) == len(original) and set(original) <= set(new):
        return tuple(new.index(term) for term in original)
    return None


def _sides(formula: Formula) -> tuple[Term | Formula, Term | Formula, bool] | None:
    """Those of an equation or an equivalence, and whether they are formulas."""
    if isinstance(formula, Apply) and formula.symbol == EQUALS:
        return formula.arguments[0], formula.arguments[1], False
    sides = operands_of(formula, IFF)
    return (sides[0], sides[1], True) if sides else None


class Theory:
    def __init__(self, formulas: Iterable[Annotated], origin: str = "the theory") -> None:
        """Raises InputError for a definition that is no pattern formula. Other misfits are listed in `unused`."""
        self.origin = origin
        self.symbols: set[Use] = set()
        self.patterns: defaultdict[Use, list[Definition]] = defaultdict(list)
        """Overloads, in the order in which they are tried: the latest first, as in Mizar."""
        self.redefined_functions: dict[Head, Redefinition] = {}
        self.redefined_types: dict[str, Redefinition] = {}
        self.function_types: defaultdict[Head | None, list[Rule]] = defaultdict(list)
        """Rules that ask for no type of their subject. Those under None hold of every term."""
        self.widenings: list[Rule] = []
        self.shortcuts: defaultdict[tuple[Head | None, str], list[Rule]] = defaultdict(list)
        self.shortcut_widenings: defaultdict[str, set[int]] = defaultdict(set)
        """The same rules again, by each type that they give, if none of those has arguments."""
        self.bits: dict[str | Head, int] = {}
        """For each type, and each head that a widening asks for."""
        self.unused: list[str] = []
        self._watchers: defaultdict[str, list[int]] = defaultdict(list)
        self._triggered: dict[tuple[tuple[str, ...], int], set[int]] = {}
        self.types: set[str] = set()
        """The keys that some premise or guard asks for. No other literal is worth assuming."""
        self.add(formulas)

    def need(self, symbol: str) -> None:
        """Called before a symbol's patterns and function types are looked up. A large theory adds them then."""

    def add(self, formulas: Iterable[Annotated]) -> None:
        with room_to_recurse():
            # Redefinitions come first, since the other formulas are restated in the original symbols.
            for name, role, parts in [self._take_apart(item) for item in formulas]:
                if role == DEFINITION:
                    for clause in parts:
                        self._define(name, clause)
                elif role != AXIOM or not self._add_typing(parts):
                    self.unused.append(name)

    def _take_apart(self, item: Annotated) -> tuple[str, str, list[Clause]]:
        self.symbols.update(signature(item.formula))
        parts = list(clauses(item.formula, bound=frozenset(free_variables(item.formula))))
        if any(len(part.premises) > MAX_PREMISES for part in parts):
            raise InputError(f"{self.origin}: {item.name} has more than {MAX_PREMISES:,} premises.")
        if item.role == AXIOM:
            parts = [part for part in parts if not self._redefine(part)]
        return item.name, item.role, parts

    def _redefine(self, clause: Clause) -> bool:
        """The guards are not kept: they hold wherever the new symbol is well formed."""
        new, original, is_type = _sides(clause.conclusion) or (None, None, False)
        if not (isinstance(new, Apply) and isinstance(original, Apply)):
            return False
        places = _kept_places(new.arguments, original.arguments)
        if places is None or (is_type and places[:1] != (0,)):
            return False
        if is_type:
            key, older = (f"{atom.symbol}/{len(atom.arguments)}" for atom in (new, original))
            chain = [older]
            while len(chain) <= MAX_REDEFINITIONS and (step := self.redefined_types.get(chain[-1])):
                chain.append(step.original)
            if key in chain or key in self.redefined_types or len(chain) > MAX_REDEFINITIONS:
                return False
            self.types.update((key, opposite(key)))
            self.redefined_types[key] = Redefinition(older, places, bool(clause.premises))
            self.redefined_types[opposite(key)] = Redefinition(opposite(older), places, bool(clause.premises))
        else:
            heads = self.unfolded_heads(_head(original))
            if _head(new) in heads or _head(new) in self.redefined_functions or len(heads) > MAX_REDEFINITIONS:
                return False
            self.redefined_functions[_head(new)] = Redefinition(original.symbol, places)
        return True

    def unfolded_heads(self, head: Head) -> list[Head]:
        heads = [head]
        while len(heads) <= MAX_REDEFINITIONS and (step := self.redefined_functions.get(heads[-1])):
            heads.append((step.original, len(step.places)))
        return heads

    def _original_term(self, term: Term) -> Term:
        if isinstance(term, Variable):
            return term
        symbol, arguments = term.symbol, [self._original_term(argument) for argument in term.arguments]
        while step := self.redefined_functions.get((symbol, len(arguments))):
            symbol, arguments = step.original, [arguments[place] for place in step.places]
        return Apply(symbol, tuple(arguments))

    def _original_literal(self, literal: Literal, widened: bool) -> Literal:
        """What follows from a guarded redefinition of a type does not follow from the original."""
        key, terms = literal.key, [literal.subject, *map(self._original_term, literal.arguments)]
        while (step := self.redefined_types.get(key)) and not (widened and step.guarded):
            key, terms = step.original, [terms[place] for place in step.places]
        return Literal(key, terms[0], tuple(terms[1:]))

    def _to_match(
        self, subject: Term, premises: Sequence[Literal], wanted: set[str]
    ) -> tuple[Term, tuple[Literal, ...]] | None:
        """In the original symbols, which match most, unless that would lose a variable that is needed."""
        plain = subject
        if isinstance(subject, Apply):
            plain = Apply(subject.symbol, tuple(map(self._original_term, subject.arguments)))
        restated = [self._original_literal(premise, premise.subject == subject) for premise in premises]
        for term, literals in ((plain, restated), (subject, premises)):
            literals = [item._replace(subject=SELF) if item.subject == subject else item for item in literals]
            if (ordered := in_checking_order(literals, variables_in([SELF, term]), wanted)) is not None:
                self.types.update(literal.key for literal in ordered)
                return term, ordered
        return None

    def _bit(self, key: str | Head) -> int:
        return self.bits.setdefault(key, 1 << len(self.bits))

    def _add_typing(self, parts: Sequence[Clause]) -> bool:
        """False if a part is neither a function type nor a step in the hierarchy. The other parts are kept."""
        groups: defaultdict[tuple[tuple[Literal, ...], Term], list[Literal]] = defaultdict(list)
        whole = True
        for premises, conclusion in parts:
            ways = [(premises, literals_in(conclusion))]
            if sides := operands_of(conclusion, IFF):
                left, right = map(literals_in, sides)
                ways = [((*premises, *left), right), ((*premises, *right), left)] if left and right else ways
            for given, gained in ways:
                whole &= gained is not None
                for literal in gained or ():
                    groups[given, literal.subject].append(literal)
        added = [self._add_rule(subject, given, gained) for (given, subject), gained in groups.items()]
        return whole and all(added)

    def _add_rule(self, subject: Term, premises: Sequence[Literal], conclusions: Sequence[Literal]) -> bool:
        wanted = variables_in(term for literal in conclusions for term in literal.arguments)
        is_equation = any(item.key == f"{EQUALS}/2" for item in conclusions)
        if is_equation or not (restated := self._to_match(subject, premises, wanted)):
            return False
        subject, premises = restated
        asked = {premise.key for premise in premises if premise.subject == SELF}
        gives = sum({self._bit(literal.key) for literal in conclusions})
        head = _head(subject) if isinstance(subject, Apply) else None
        needs = sum(map(self._bit, asked)) + (self._bit(head) if asked and head else 0)
        plain = not any(literal.arguments for literal in conclusions)
        rule = Rule(subject, premises, tuple(conclusions), needs, gives if plain else -1)
        if asked:
            for key in asked:
                self._watchers[key].append(len(self.widenings))
            for literal in conclusions if plain else ():
                self.shortcut_widenings[literal.key].add(len(self.widenings))
            self.widenings.append(rule)
        else:
            for literal in conclusions if plain else ():
                self.shortcuts[head, literal.key].append(rule)
            self.function_types[head].append(rule)
        return True

    def _define(self, name: str, clause: Clause) -> None:
        pattern, meaning, is_predicate = _sides(clause.conclusion) or (None, None, False)
        if meaning is None or not isinstance(pattern, Apply) or pattern.symbol == EQUALS:
            raise InputError(
                f"{self.origin}: the definition {name} is not `GUARDS => PATTERN = TERM` or "
                "`GUARDS => (PATTERN <=> FORMULA)`, with a conjunction of literals for its guards."
            )
        if any(isinstance(tree, Quantified) for tree in subtrees(meaning)):
            raise InputError(f"{self.origin}: the definition {name} has a quantifier in what its pattern means.")
        restated = self._to_match(pattern, clause.premises, set(free_variables(meaning)))
        if restated is None or not isinstance(restated[0], Apply):
            raise InputError(
                f"{self.origin}: in the definition {name}, the types of the pattern's arguments do not settle "
                "every variable. Each hidden argument must occur in the type of one that is known."
            )
        definition = Definition(name, restated[0], restated[1], meaning)
        self.patterns[Use(*_head(pattern), is_predicate)].insert(0, definition)

    def triggered(self, gained: tuple[str, ...], held: int) -> set[int]:
        """The widenings worth trying on a term that has the types of `held`, and has just gained some."""
        if (found := self._triggered.get((gained, held))) is None:
            if len(self._triggered) > MAX_CACHED_TRIGGERS:
                self._triggered.clear()
            lacking, rules = ~held, self.widenings
            watching = {number for key in gained for number in self._watchers.get(key, ())}
            found = {n for n in watching if not rules[n].needs & lacking and rules[n].gives & lacking}
            self._triggered[gained, held] = found
        return found


def with_unknowns(literal: Literal, values: dict[str, Term]) -> Formula:
    """A guard as far as it is settled, with `_` for the rest."""
    filled = dict.fromkeys(variables_in(literal.terms), Variable("_")) | values
    subject, *arguments = (substituted(term, filled) for term in literal.terms)
    return Literal(literal.key, subject, tuple(arguments)).formula()
