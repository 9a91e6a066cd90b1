"""The elaborator: from a formula with patterns to one with constructors and all their hidden arguments."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import cast

from data_pipeline.languages.tptp.formulas import (
    AND,
    EQUALS,
    IMPLIES,
    MAX_DEPTH,
    NOT,
    OR,
    Apply,
    Connective,
    Formula,
    Quantified,
    Term,
    Tree,
    Use,
    Variable,
    as_literal,
    conjuncts,
    depth,
    free_variables,
    is_object,
    negation,
    room_to_recurse,
    subtrees,
)
from data_pipeline.languages.tptp.printing import to_fof
from data_pipeline.soft_types.clauses import type_key
from data_pipeline.soft_types.inference import MAX_TERM_SIZE, Bindings, Inference, Node, OutOfSteps, bound
from data_pipeline.soft_types.theory import Definition, Theory, with_unknowns

SHOWN_CHARACTERS = 200
MAX_NESTED_PATTERNS = 100
"""A pattern may mean a formula with other patterns, and a theory may close that chain into a cycle."""
TURNED = {"<=": (IMPLIES, -1), "~&": (AND, 1), "~|": (OR, 1)}
"""Connectives whose operands may assume what those of another do, in the same or in the reverse order."""
BUILT_IN = {Use(EQUALS, 2, True), Use("$true", 0, True), Use("$false", 0, True)}


class IllTyped(Exception):
    """The message names the subterm, and the type that was missing."""


def described(use: Use) -> str:
    return f"{'predicate' if use.is_predicate else 'function'} of {use.arity} argument{'s' * (use.arity != 1)}"


def _shown(tree: Tree) -> str:
    text = to_fof(tree)
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}..."


def _operands(formula: Formula, goes_on: Callable[[Connective], bool]) -> Iterator[Formula]:
    waiting = [formula]
    while waiting:
        if isinstance(part := waiting.pop(), Connective) and (part is formula or goes_on(part)):
            waiting += reversed(part.operands)
        else:
            yield part


def _rebuilt(formula: Formula, goes_on: Callable[[Connective], bool], operands: Iterator[Formula]) -> Formula:
    parts = [
        _rebuilt(part, goes_on, operands) if isinstance(part, Connective) and goes_on(part) else next(operands)
        for part in cast("Connective", formula).operands
    ]
    return Connective(formula[0], tuple(parts))


class _Elaboration:
    def __init__(self, theory: Theory, formula: Formula) -> None:
        self.theory, self.inference, self.whole = theory, Inference(theory), formula
        self.variables: Bindings = {name: self.inference.variable(name) for name in free_variables(formula)}
        self.expanding: list[Use] = []
        self.size, self.nearest = 0, False
        self.unused_names = self._unused_names()

    def _unused_names(self) -> Iterator[str]:
        trees = list(subtrees(self.whole))
        taken = {tree.name for tree in trees if isinstance(tree, Variable)}
        taken.update(name for tree in trees if isinstance(tree, Quantified) for name in tree.variables)
        yield from (name for number in itertools.count(1) if (name := f"X{number}") not in taken)

    def formula(self, formula: Formula, truth: bool | None = None) -> Formula:
        """With a `truth`, the types that follow if the formula has that value stay assumed."""
        if isinstance(formula, Apply):
            return self._atom(formula, self.variables, truth)
        if isinstance(formula, Quantified):
            return self._quantified(formula)
        symbol, operands = formula
        if symbol == NOT:
            return negation(self.formula(operands[0], None if truth is None else not truth))
        if symbol in TURNED:
            plain, order = TURNED[symbol]
            done = cast("Connective", self.formula(Connective(plain, operands[::order])))
            return Connective(symbol, done.operands[::order])
        if symbol not in (AND, OR, IMPLIES):
            return Connective(symbol, tuple([self.formula(operand) for operand in operands]))
        if self._gives_another_type(formula):
            return self._another_type(formula, truth)
        if truth is (symbol == AND):
            return self._in_turn(formula, truth)
        with self.inference.scope():
            return self._in_turn(formula, None)

    def _gives_another_type(self, formula: Connective) -> bool:
        """Whether it is a conjunction of literals about one term, which has types already."""
        subject = None
        for part in _operands(formula, lambda inner: inner.symbol == AND) if formula.symbol == AND else ():
            literal = as_literal(part)
            if not (literal and literal[1].arguments) or subject not in (None, literal[1].arguments[0]):
                return False
            subject = literal[1].arguments[0]
        if isinstance(subject, Variable):
            return self.inference.has_assumptions(self.variables[subject.name])
        return subject is not None

    def _another_type(self, formula: Connective, truth: bool | None) -> Formula:
        """In `x is open Subset of T`, `open` is about T, whatever space x was declared in."""
        with self.inference.scope() as assumed:
            self.nearest = True
            with suppress(IllTyped):
                self.formula(conjuncts(formula)[-1], True)
            self.nearest = False
            result = self._in_turn(formula, True, whole=True)
        for node, fact, nearest in assumed if truth else ():
            if not nearest:
                self.inference.assume(node, fact)
        return result

    def _quantified(self, formula: Quantified) -> Formula:
        outer, self.variables, names = self.variables, dict(self.variables), []
        self.inference.spend(len(outer) // 8)
        for name in formula.variables:
            # A hidden argument may name the outer variable that this one shadows.
            names.append(next(self.unused_names) if name in self.variables else name)
            self.variables[name] = self.inference.variable(names[-1])
        try:
            return Quantified(formula.quantifier, tuple(names), self.formula(formula.body))
        finally:
            self.variables = outer

    def _in_turn(self, formula: Connective, truth: bool | None, whole: bool = False) -> Formula:
        """A part matters only if the parts before it did not decide the whole, so it may assume as much."""
        if formula.symbol == IMPLIES:
            premise, conclusion = formula.operands
            return Connective(IMPLIES, (self.formula(premise, True), self.formula(conclusion, truth)))
        joined = {id(formula)}

        def goes_on(part: Connective) -> bool:
            if part.symbol == formula.symbol and (whole or not self._gives_another_type(part)):
                joined.add(id(part))
            return id(part) in joined

        parts = list(_operands(formula, goes_on))
        done: dict[int, Formula] = {}
        # Adjectives stand before the mode that their hidden arguments come from, so a literal can wait.
        waiting: dict[int, IllTyped] = {}
        for arrived in range(len(parts)):
            turn = [arrived]
            while turn:
                self.inference.spend()
                try:
                    done[turn[0]] = self.formula(parts[turn[0]], formula.symbol == AND)
                except IllTyped as failure:
                    if not all(map(as_literal, conjuncts(parts[turn[0]]))):
                        raise next(iter(waiting.values()), failure) from None
                    waiting[turn.pop(0)] = failure
                else:
                    waiting.pop(turn[0], None)
                    turn = list(waiting)
        if waiting:
            raise next(iter(waiting.values()))
        return _rebuilt(formula, lambda part: id(part) in joined, map(done.__getitem__, range(len(parts))))

    def _atom(self, atom: Apply, values: Bindings, truth: bool | None) -> Formula:
        arguments = tuple([self._term(argument, values) for argument in atom.arguments])
        use = Use(atom.symbol, len(arguments), True)
        if found := self._pattern(use, atom, arguments):
            try:
                return self._meaning(cast("Formula", found[0].meaning), found[1], truth)
            finally:
                self.expanding.pop()
        self.size += sum([argument.size for argument in arguments])
        if self.size > MAX_TERM_SIZE:
            raise OutOfSteps(f"with its hidden arguments it has more than {MAX_TERM_SIZE:,} symbols")
        if truth is not None and arguments:
            fact = type_key(truth, atom.symbol, len(arguments)), arguments[1:]
            self.inference.assume(arguments[0], fact, self.nearest)
        return Apply(atom.symbol, tuple([argument.term for argument in arguments]))

    def _meaning(self, formula: Formula, values: Bindings, truth: bool | None) -> Formula:
        if not isinstance(formula, Connective):
            return self._atom(cast("Apply", formula), values, truth)
        if formula.symbol == NOT and truth is not None:
            truth = not truth
        elif (formula.symbol, truth) not in ((AND, True), (OR, False)):
            truth = None
        return Connective(formula.symbol, tuple([self._meaning(part, values, truth) for part in formula.operands]))

    def _term(self, term: Term, values: Bindings) -> Node:
        if isinstance(term, Variable):
            return values[term.name]
        arguments = tuple([self._term(argument, values) for argument in term.arguments])
        if found := self._pattern(Use(term.symbol, len(arguments), False), term, arguments):
            try:
                return self._term(cast("Term", found[0].meaning), found[1])
            finally:
                self.expanding.pop()
        node = self.inference.apply(term.symbol, arguments)
        if node.depth > MAX_DEPTH:
            raise OutOfSteps(f"with its hidden arguments it is nested more than {MAX_DEPTH} levels deep")
        return node

    def _pattern(
        self, use: Use, written: Apply, arguments: tuple[Node, ...]
    ) -> tuple[Definition, Bindings] | None:
        """None for a constructor. A pattern stays in `expanding` until the caller has built its meaning."""
        self.inference.spend()
        self.theory.need(use.symbol)
        definitions = self.theory.patterns.get(use)
        if not definitions or use in self.expanding[-1:]:  # in its own meaning, a name is the constructor's
            if use not in self.theory.symbols and use not in BUILT_IN and not is_object(use.symbol):
                raise IllTyped(f"{_shown(written)}: {self._unknown(use)}")
            return None
        if len(self.expanding) == MAX_NESTED_PATTERNS:
            raise OutOfSteps(f"the pattern {use.symbol} leads through more than {MAX_NESTED_PATTERNS} others")
        for definition in definitions:
            if (bindings := bound(definition.pattern, arguments)) is not None:
                for solution in self.inference.solutions(definition.guards, bindings):
                    self.expanding.append(use)
                    return definition, solution
        raise IllTyped(f"{_shown(written)}: {self._missing(definitions, arguments)}")

    def _missing(self, definitions: list[Definition], arguments: tuple[Node, ...]) -> str:
        """What the overload that came nearest lacks."""
        attempts = [
            (*self.inference.first_unmet(definition.guards, bindings), definition)
            for definition in definitions
            if (bindings := bound(definition.pattern, arguments)) is not None
        ]
        if not attempts:
            return f"its arguments are not of the form {_shown(definitions[0].pattern)}"
        met, settled, definition = max(attempts, key=lambda attempt: attempt[0])
        guard = definition.guards[met]
        self.inference.spend(sum(node.size for node in settled.values()))
        wanted = with_unknowns(guard, {name: node.term for name, node in settled.items()})
        others = f" (the nearest of {len(definitions)} overloads)" * (len(definitions) > 1)
        return (
            f"{_shown(self.inference.node(guard.subject, settled).term)} lacks the type {_shown(wanted)}{others}"
        )

    def _unknown(self, use: Use) -> str:
        others = sorted(other for other in self.theory.symbols if other.symbol == use.symbol)
        if others:
            return f"the theory has {use.symbol} as a {described(others[0])}, not as a {described(use)}"
        return f"the theory has no {use.symbol}"


def elaborate(formula: Formula, theory: Theory) -> Formula:
    """Raises `IllTyped`, or `OutOfSteps` where a limit leaves the answer open. Free variables stay free."""
    with room_to_recurse():
        elaboration = _Elaboration(theory, formula)
        try:
            result = elaboration.formula(formula)
        except IllTyped as error:
            if elaboration.inference.cut_short:
                raise OutOfSteps(f"the theory gives a term ever more types, and so far {error}") from None
            raise
    if depth(result) > MAX_DEPTH:
        raise OutOfSteps(f"with its hidden arguments it is nested more than {MAX_DEPTH} levels deep")
    return result
