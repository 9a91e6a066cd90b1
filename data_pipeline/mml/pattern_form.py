"""From an MPTP formula to its pattern form: notations for constructors, and no hidden arguments."""

from collections.abc import Collection, Sequence

from data_pipeline.languages.tptp.formulas import (
    AND,
    EXISTS,
    IMPLIES,
    NOT,
    Apply,
    Connective,
    Formula,
    Quantified,
    Term,
    Use,
    Variable,
    conjunction,
    conjuncts,
    free_variables,
    operands_of,
    room_to_recurse,
    subtrees,
)
from data_pipeline.mml.database import FUNCTORS, SUBJECT, TYPES, Notation
from data_pipeline.mml.notations import Notations
from data_pipeline.soft_types.clauses import Literal, literals_in
from data_pipeline.soft_types.inference import Bindings, Inference, OutOfSteps, bound

Values = dict[str, Term]


def _match(patterns: Sequence[Term], terms: Sequence[Term], values: Values) -> bool:
    """Symbol for symbol, with no regard to redefinitions."""
    return len(patterns) == len(terms) and all(
        values.setdefault(pattern.name, term) == term
        if isinstance(pattern, Variable)
        else isinstance(term, Apply)
        and term.symbol == pattern.symbol
        and _match(pattern.arguments, term.arguments, values)
        for pattern, term in zip(patterns, terms, strict=True)
    )


class _Hiding:
    """Gives each constructor the notation that it was introduced with. It looks at no type."""

    def __init__(self, notations: Notations) -> None:
        self.notations = notations

    def formula(self, formula: Formula) -> Formula:
        if isinstance(formula, Apply):
            return self.application(formula)
        if isinstance(formula, Quantified):
            return formula._replace(body=self.formula(formula.body))
        return Connective(formula.symbol, tuple([self.formula(operand) for operand in formula.operands]))

    def application(self, atom: Apply) -> Apply:
        for notation, meaning in self.notations.of_constructor.get((atom.symbol, True), ()):
            if _match(meaning.arguments, atom.arguments, values := Values()):
                return self.written(notation.pattern, values)
        return self.written(atom, {})

    def written(self, pattern: Apply, values: Values) -> Apply:
        terms = [values.get(term[0], term) if values else term for term in pattern.arguments]
        return Apply(pattern.symbol, tuple([self.application(t) if isinstance(t, Apply) else t for t in terms]))


class _AsWritten(_Hiding):
    """Prefers the synonyms, antonyms and expandable modes of a Mizar text, where the types allow them."""

    def __init__(self, notations: Notations, words: Collection[str], formula: Formula) -> None:
        super().__init__(notations)
        self.words, self.inference = set(words), Inference(notations.theory)
        self.variables: Bindings = {name: self.inference.variable(name) for name in free_variables(formula)}

    def formula(self, formula: Formula) -> Formula:
        if isinstance(formula, Quantified):
            outer = self.variables
            self.variables = outer | {name: self.inference.variable(name) for name in formula.variables}
            for literal in _declared(formula):
                if literal.subject[0] in formula.variables and isinstance(literal.subject, Variable):
                    subject, *arguments = (self.inference.node(term, self.variables) for term in literal.terms)
                    self.inference.assume(subject, (literal.key, tuple(arguments)))
            converted, self.variables = super().formula(formula), outer
            return converted
        if (literals := literals_in(formula)) and (folded := self._folded(literals)):
            return folded
        if (negated := operands_of(formula, NOT)) and isinstance(negated[0], Apply):
            return self._chosen(negated[0], positive=False) or super().formula(formula)
        return super().formula(formula)

    def application(self, atom: Apply) -> Apply:
        return self._chosen(atom, positive=True) or super().application(atom)

    def _chosen(self, atom: Apply, positive: bool) -> Apply | None:
        fitting = []
        for notation, meaning in self.notations.of_constructor.get((atom.symbol, positive), ()):
            if notation.symbol not in self.words:
                continue
            if _match(meaning.arguments, atom.arguments, values := Values()) and self._fits(notation, values):
                fitting.append((notation, [values[term[0]] for term in notation.pattern.arguments], values))
        if not fitting:
            return None
        # Mizar reads a symbol as its latest notation, which settles the order of arguments: `g*f`, not `f*g`.
        latest = [visible for notation, visible, _ in fitting if notation.symbol == fitting[0][0].symbol][-1]
        notation, _, values = next(choice for choice in fitting if choice[1] == latest)
        return self.written(notation.pattern, values)

    def _fits(self, notation: Notation, values: Values) -> bool:
        """Whether the guards hold of the visible arguments, and lead to the same hidden ones."""
        pattern, inference = notation.pattern, self.inference
        if not all(term[0] in values for term in pattern.arguments):
            return False
        use = Use(pattern.symbol, len(pattern.arguments), notation.kind not in FUNCTORS)
        [definition] = self.notations.theory.patterns[use]
        nodes = {name: inference.node(term, self.variables) for name, term in values.items()}
        bindings = bound(pattern, [nodes[term[0]] for term in pattern.arguments]) or {}
        solution = next(inference.solutions(definition.guards, bindings), None)
        return solution is not None and all(solution.get(name) is node for name, node in nodes.items())

    def _folded(self, literals: list[Literal]) -> Formula | None:
        """A type with its largest expandable mode, as in `continuous Function of S,T`."""
        if any(literal.subject != literals[0].subject for literal in literals):
            return None
        predicates = [literal.predicate for literal in literals]
        if any(name[0].upper() not in TYPES for name in predicates):
            return None
        best: tuple[int, Notation, Values, list[Formula]] | None = None
        for notation in (n for name in predicates for n in self.notations.expandable.get(name, ())):
            size = sum(1 for _ in subtrees(notation.meaning))
            if notation.symbol not in self.words or (best and size <= best[0]):
                continue
            values: Values = {SUBJECT.name: literals[0].subject}
            rest = _without(literals_in(notation.meaning) or [], literals, values)
            if rest is not None and self._fits(notation, values):
                best = size, notation, values, [literal.formula() for literal in rest]
        if best is None:
            return None
        _, notation, values, others = best
        return conjunction([*map(self.formula, others), self.written(notation.pattern, values)])


def _without(wanted: Sequence[Literal], literals: Sequence[Literal], values: Values) -> list[Literal] | None:
    rest = list(literals)
    for literal in reversed(wanted):
        found = next((other for other in rest if other.key == literal.key), None)
        if found is None or not _match(literal.arguments, found.arguments, values):
            return None
        rest.remove(found)
    return rest


def _declared(formula: Quantified) -> list[Literal]:
    """MPTP puts the types of a quantifier's variables first in its body."""
    body = formula.body
    if formula.quantifier != EXISTS and (negated := operands_of(body, NOT)):
        body = negated[0]
    leading = operands_of(body, AND) or operands_of(body, IMPLIES)[:1]
    return [literal for operand in leading for part in conjuncts(operand) if (literal := Literal.of(part))]


def pattern_form(formula: Formula, notations: Notations, written: Collection[str] = ()) -> Formula:
    """`written` holds the tokens of the statement in Mizar, if the notations are to be the ones that it uses."""
    with room_to_recurse():
        try:
            return (_AsWritten(notations, written, formula) if written else _Hiding(notations)).formula(formula)
        except OutOfSteps:
            return _Hiding(notations).formula(formula)
