"""Back to Mizar: a formula in pattern form as a statement, its tokens separated by spaces."""

import itertools
import string
from collections.abc import Iterator, Sequence

from data_pipeline.languages.mizar.notation import Math
from data_pipeline.languages.tptp.formulas import (
    AND,
    EQUALS,
    EXISTS,
    FOR_ALL,
    IFF,
    IMPLIES,
    NOT,
    OR,
    Apply,
    Connective,
    Formula,
    Quantified,
    Term,
    Variable,
    as_literal,
    conjuncts,
    free_variables,
    negation,
    operands_of,
    room_to_recurse,
)
from data_pipeline.mml.database import FUNCTORS, TYPES, Notation
from data_pipeline.mml.notations import Notations
from data_pipeline.mml.pattern_form import pattern_form

# How tightly a formula holds together. A quantifier reaches as far to the right as it can.
_QUANTIFIER, _IMPLICATION, _DISJUNCTION, _CONJUNCTION, _ATOM = range(5)
_WORDS = {
    AND: ("&", _CONJUNCTION),
    OR: ("or", _DISJUNCTION),
    IMPLIES: ("implies", _IMPLICATION),
    IFF: ("iff", _IMPLICATION),
}
_NEGATED = {"<~>": IFF, "~|": OR, "~&": AND}
# The same for a term, beside the priorities of infix symbols, 0 to 255.
_LOOSE, _CLOSED = -1, 256
_EQUALITY = "nr1_hidden"


class Unprintable(ValueError):
    """The formula has a symbol that Mizar has no way to write."""


Names = dict[str, Math]


def _listed(terms: Sequence[Math]) -> str:
    return " , ".join([term.text for term in terms])


def _operands(terms: Sequence[Math], level: int) -> list[str]:
    if len(terms) > 1:
        return [f"( {_listed(terms)} )"]
    return [term.at_least(level) for term in terms]


class _Printer:
    def __init__(self, notations: Notations) -> None:
        self.notations, self.used = notations, 0
        self._names: list[str] = []
        self._unused = (name for name in _variable_names() if name not in notations.words)

    def bind(self, variables: Sequence[str], names: Names) -> Names:
        """A variable is named by the binders above it, so none hides another."""
        names = dict(names)
        for variable in variables:
            if self.used == len(self._names):
                self._names.append(next(self._unused))
            names[variable], self.used = Math(self._names[self.used], _CLOSED), self.used + 1
        return names

    def notation(self, atom: Apply, kinds: str) -> Notation:
        found = self.notations.by_name.get(_EQUALITY if atom.symbol == EQUALS else atom.symbol)
        if found is None or found.kind not in kinds or len(found.pattern.arguments) != len(atom.arguments):
            what = "functor" if kinds == FUNCTORS else "predicate"
            raise Unprintable(f"{atom.symbol} is no pattern of a {what} of arity {len(atom.arguments)}")
        return found

    def terms(self, terms: Sequence[Term], names: Names) -> list[Math]:
        return [self.term(term, names) for term in terms]

    def term(self, term: Term, names: Names) -> Math:
        if isinstance(term, Variable):
            return names[term.name]
        if term.symbol.isdigit():
            return Math(term.symbol, _CLOSED)
        arguments = self.terms(term.arguments, names)
        if term.symbol in self.notations.comprehensions:
            return Math(self.comprehension(term, arguments), _CLOSED)
        notation = self.notation(term, FUNCTORS)
        if notation.kind == "U":
            return Math(f"the {notation.symbol} of {arguments[0].text}", _LOOSE)
        if notation.kind == "G":
            return Math(f"{notation.symbol} (# {_listed(arguments)} #)", _CLOSED)
        if notation.closing:
            return Math(f"{notation.symbol} {_listed(arguments)} {notation.closing}", _CLOSED)
        left, right = arguments[: notation.left], arguments[notation.left :]
        # Only between infix symbols do priorities alone decide. Elsewhere Mizar tries formats, so brackets stay.
        infix = len(left) == len(right) == 1
        needed = notation.priority + 1 if infix else _CLOSED
        text = " ".join([*_operands(left, needed), notation.symbol, *_operands(right, needed)])
        return Math(text, notation.priority if infix else _LOOSE if arguments else self.constant(notation))

    def constant(self, notation: Notation) -> int:
        """`{}` is a constant and a prefix too, and bare it would take what follows for its argument."""
        return _LOOSE if notation.symbol in self.notations.operators else _CLOSED

    def comprehension(self, term: Apply, arguments: list[Math]) -> str:
        found = self.notations.comprehensions[term.symbol]
        if found.condition is None or len(arguments) != len(found.term.arguments):
            raise Unprintable(f"the library's files do not say which set {term.symbol} is")
        condition = pattern_form(found.condition, self.notations)
        variables = condition.variables if isinstance(condition, Quantified) else ()
        names = {parameter[0]: text for parameter, text in zip(found.term.arguments, arguments, strict=True)}
        used, names = self.used, self.bind(variables, names)
        parts = conjuncts(condition.body if isinstance(condition, Quantified) else condition)
        declared, (equation, *rest) = self.declarations(variables, parts, names, 2, "is")
        if not (isinstance(equation, Apply) and equation.arguments[:1] == (Variable(found.member),) and rest):
            raise Unprintable(f"the definition of {term.symbol} is not of the form that MPTP writes")
        where = f" where {declared}" if variables else ""
        text = f"{{ {self.term(equation.arguments[1], names).text}{where} : {self.joined(rest, names)} }}"
        self.used = used
        return text

    def adjective(self, positive: bool, atom: Apply, names: Names) -> str:
        arguments = _operands(self.terms(atom.arguments[1:], names), _CLOSED)
        return " ".join([*["non"] * (not positive), *arguments, self.notation(atom, "V").symbol])

    def radix(self, atom: Apply, names: Names) -> str:
        notation, arguments = self.notation(atom, "ML"), self.terms(atom.arguments[1:], names)
        word = "of" if notation.kind == "M" else "over"
        return f"{notation.symbol} {word} {_listed(arguments)}" if arguments else notation.symbol

    def type_length(self, subject: Term, parts: Sequence[Formula], barred: Sequence[str] = ()) -> int:
        """How many of the first parts make one type: adjectives, and then perhaps a mode."""
        for count, part in enumerate(parts):
            positive, atom = as_literal(part) or (False, Apply(""))
            notation = self.notations.by_name.get(atom.symbol)
            if not (notation and notation.kind in TYPES and atom.arguments[:1] == (subject,)):
                return count
            if set(barred) & set(free_variables(Apply("", atom.arguments[1:]))):
                return count
            if notation.kind != "V":
                return count + positive
        return len(parts)

    def type(self, parts: Sequence[Formula], names: Names) -> str:
        """Mizar applies adjectives from the right, and MPTP lists first those that others build on."""
        literals, radix = list(filter(None, map(as_literal, parts))), "set"
        if literals and self.notation(literals[-1][1], TYPES).kind != "V":
            radix = self.radix(literals.pop()[1], names)
        return " ".join([*[self.adjective(*literal, names) for literal in reversed(literals)], radix])

    def declarations(
        self, variables: Sequence[str], parts: list[Formula], names: Names, kept: int = 0, verb: str = "being"
    ) -> tuple[str, list[Formula]]:
        """The variables with the types that lead `parts`, and the other parts: at least `kept` of them."""
        texts = []
        for index, variable in enumerate(variables):
            length = self.type_length(Variable(variable), parts[: len(parts) - kept], variables[index:])
            texts.append(f"{names[variable].text} {verb} {self.type(parts[:length], names)}")
            parts = parts[length:]
        return " , ".join(texts), parts

    def joined(self, parts: Sequence[Formula], names: Names) -> str:
        if len(parts) > 1:
            return self.formula(Connective(AND, tuple(parts)), names).text
        return self.formula(parts[0], names).text if parts else "not contradiction"

    def quantified(self, formula: Quantified, names: Names) -> str:
        variables, body = formula.variables, formula.body
        used, names = self.used, self.bind(variables, names)
        if formula.quantifier == EXISTS:
            declared, rest = self.declarations(variables, conjuncts(body), names)
            text = f"ex {declared} st {self.joined(rest, names)}"
        else:
            premises, conclusion = _premises(body)
            declared, rest = self.declarations(variables, premises, names, kept=conclusion is None)
            if conclusion is None:
                rest, conclusion = [], negation(rest[0] if len(rest) == 1 else Connective(AND, tuple(rest)))
            elif not rest and (sides := operands_of(conclusion, IMPLIES)):
                rest, conclusion = [sides[0]], sides[1]
            condition = f" st {self.joined(rest, names)}" if rest else ""
            holds = "" if isinstance(conclusion, Quantified) else " holds"
            text = f"for {declared}{condition}{holds} {self.formula(conclusion, names).text}"
        self.used = used
        return text

    def atom(self, positive: bool, atom: Apply, names: Names) -> str:
        if atom in (Apply("$true"), Apply("$false")):
            return "contradiction" if positive == (atom.symbol == "$false") else "not contradiction"
        notation = self.notation(atom, f"R{TYPES}")
        if notation.kind == "V":
            return f"{self.term(atom.arguments[0], names).text} is {self.adjective(positive, atom, names)}"
        if notation.kind == "R":
            arguments = self.terms(atom.arguments, names)
            sides = _listed(arguments[: notation.left]), notation.symbol, _listed(arguments[notation.left :])
            text = " ".join(filter(None, sides))
        else:
            text = f"{self.term(atom.arguments[0], names).text} is {self.radix(atom, names)}"
        return text if positive else f"not {text}"

    def formula(self, formula: Formula, names: Names) -> Math:
        if literal := as_literal(formula):
            return Math(self.atom(*literal, names), _ATOM)
        if not isinstance(formula, Connective):
            assert isinstance(formula, Quantified)
            return Math(self.quantified(formula, names), _QUANTIFIER)
        symbol, operands = formula
        if symbol == NOT:
            return Math(f"not {self.formula(operands[0], names).at_least(_ATOM)}", _ATOM)
        if symbol in _NEGATED:
            return self.formula(negation(Connective(_NEGATED[symbol], operands)), names)
        if symbol == "<=":
            return self.formula(Connective(IMPLIES, operands[::-1]), names)
        word, level = _WORDS[symbol]
        needed = level + (level == _IMPLICATION)
        parts = self.conjoined(formula, names) if symbol == AND else [self.formula(p, names) for p in operands]
        return Math(f" {word} ".join([part.at_least(needed) for part in parts]), level)

    def conjoined(self, formula: Formula, names: Names) -> list[Math]:
        """Adjectives before a mode are said with it, `x is open Subset of T`, as they may need it."""
        parts, texts, start = conjuncts(formula), [], 0
        while start < len(parts):
            literal = as_literal(parts[start])
            subject = literal[1].arguments[:1] if literal else ()
            run = parts[start : start + self.type_length(subject[0], parts[start:])] if subject else []
            last = as_literal(run[-1]) if len(run) > 1 else None
            if last and self.notation(last[1], TYPES).kind != "V":
                texts.append(Math(f"{self.term(subject[0], names).text} is {self.type(run, names)}", _ATOM))
                start += len(run)
            else:
                texts.append(self.formula(parts[start], names))
                start += 1
        return texts


def _premises(body: Formula) -> tuple[list[Formula], Formula | None]:
    """With no conclusion, the premises are said not to hold together."""
    if sides := operands_of(body, IMPLIES):
        return conjuncts(sides[0]), sides[1]
    if (negated := operands_of(body, NOT)) and operands_of(negated[0], AND):
        return conjuncts(negated[0]), None
    return [], body


def _variable_names() -> Iterator[str]:
    yield from string.ascii_uppercase
    yield from (f"{letter}{number}" for number in itertools.count(1) for letter in string.ascii_uppercase)


def to_mizar(formula: Formula, notations: Notations) -> str:
    """Free variables are taken as universal. Raises `Unprintable` for a symbol that is not a pattern."""
    free = tuple(free_variables(formula))
    with room_to_recurse():
        return f"{_Printer(notations).formula(Quantified(FOR_ALL, free, formula) if free else formula, {}).text} ;"
