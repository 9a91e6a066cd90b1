"""What the library gives the elaborator, the pattern form and the printer."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from data_pipeline.core.errors import InputError
from data_pipeline.languages.mizar.tokens import MizarSyntaxError, Vocabularies
from data_pipeline.languages.tptp.formulas import (
    EQUALS,
    IFF,
    Apply,
    Connective,
    Formula,
    Malformed,
    Variable,
    as_literal,
    conjuncts,
    is_numeral,
    signature,
)
from data_pipeline.languages.tptp.parsing import parse_formula
from data_pipeline.mml.database import FUNCTORS, Database, Notation, closed
from data_pipeline.mml.library import Library
from data_pipeline.soft_types.clauses import clauses
from data_pipeline.soft_types.theory import AXIOM, DEFINITION, Annotated, Theory

# Mizar has these built in, as its requirements NUMERALS, BOOLE and REAL.
_NUMERALS = {
    "numerals": "![X]: (($is_int(X) & $greater(X,0)) => "
    "(m2_subset_1(X,k1_numbers,k5_numbers) & ~v1_xboole_0(X) & v2_xxreal_0(X)))",
    "zero": "m2_subset_1(0,k1_numbers,k5_numbers) & v1_xboole_0(0)",
}
_COMPREHENSION_NAME = re.compile(r"(a_(?<!\wa_)([0-9]{1,2})_[0-9]+_\w+)")
_COMPREHENSION_LINE = re.compile(r"(fof\((fraenkel_a_\w+),.*)")


@dataclass(frozen=True)
class Comprehension:
    """MPTP names each set `{ t where ... : ... }`, and gives it the variables around it as arguments."""

    term: Apply
    guards: tuple[Formula, ...]
    member: str = ""
    condition: Formula | None = None
    """When `member` is in the set, if the files say."""


@dataclass
class Notations:
    by_name: dict[str, Notation]
    """In the library's order."""
    axioms: list[Annotated]
    comprehensions: dict[str, Comprehension]
    words: frozenset[str]
    """Every symbol of a vocabulary. No variable can have such a name."""

    def formulas(self) -> Iterator[Annotated]:
        """The library's theory. It holds no theorem."""
        yield from self.axioms
        for name, notation in self.by_name.items():
            sides = notation.pattern, notation.meaning
            same = Apply(EQUALS, sides) if notation.kind in FUNCTORS else Connective(IFF, sides)  # type: ignore[arg-type]
            yield Annotated(name, DEFINITION, closed(notation.guards, same))
        for name, found in self.comprehensions.items():
            yield Annotated(name, DEFINITION, closed(found.guards, Apply(EQUALS, (found.term, found.term))))

    @functools.cached_property
    def theory(self) -> Theory:
        return Theory(self.formulas())

    @functools.cached_property
    def of_constructor(self) -> dict[tuple[str, bool], list[tuple[Notation, Apply]]]:
        """By symbol and polarity, each with the atom that it means. The first introduced the constructor."""
        found = defaultdict(list)
        for notation in self.by_name.values():
            if not notation.expandable and (literal := as_literal(notation.meaning)):
                positive, atom = literal
                found[atom.symbol, positive].append((notation, atom))
        return dict(found)

    @functools.cached_property
    def operators(self) -> set[str]:
        """The symbols of functors that take arguments."""
        return {found.symbol for found in self.by_name.values() if found.kind == "K" and found.pattern.arguments}

    @functools.cached_property
    def expandable(self) -> dict[str, list[Notation]]:
        """Modes that stand for another type, by the predicate of that type's last literal."""
        found = defaultdict(list)
        for notation in self.by_name.values():
            if notation.expandable and (literal := as_literal(conjuncts(notation.meaning)[-1])):
                found[literal[1].symbol].append(notation)
        return dict(found)


def _comprehension(formula: Formula) -> Comprehension | None:
    match list(clauses(formula)):
        case [(guards, Connective("<=>", (Apply(_, (member, Apply() as term)), condition)))]:
            return Comprehension(term, tuple(guard.formula() for guard in guards), member[0], condition)
    return None


def _comprehensions(library: Library, known: set[str]) -> dict[str, Comprehension]:
    """A name says how many arguments it takes. Only those that some proof needed come with a definition."""
    found, lines = {}, dict[str, str]()
    for _, text in library.files("formulas") if library.has("formulas") else ():
        lines.update(_COMPREHENSION_LINE.findall(text))
        for name, arity in _COMPREHENSION_NAME.findall(text):
            found[name] = Comprehension(Apply(name, tuple(Variable(f"A{n}") for n in range(int(arity)))), ())
    known = known | found.keys()
    for line, name in lines.items():
        try:
            formula = parse_formula(line)
        except Malformed as error:
            raise InputError(f"{library.option}{library.root}: the formula {name}, {error}") from error
        # Inside a proof, it may use a scheme's symbols or a local constant.
        plain = all(use.symbol in known or is_numeral(use.symbol) for use in signature(formula))
        if plain and (comprehension := _comprehension(formula)):
            found[comprehension.term.symbol] = comprehension
    return dict(sorted(found.items()))


def read_notations(library: Library) -> Notations:
    try:
        vocabularies = Vocabularies(library.text("vocabularies"))
    except MizarSyntaxError as error:
        raise InputError(f"{library.option}{library.root}: mml.vct, {error}") from error
    database = Database(library, vocabularies)
    known = {*database.arities, "$true"}
    numerals = [Annotated(name, AXIOM, parse_formula(text)) for name, text in _NUMERALS.items()]
    return Notations(
        {notation.pattern.symbol: notation for notation in database.notations},
        [*numerals, *database.axioms()],
        _comprehensions(library, known),
        frozenset(symbol.text for symbols in vocabularies.symbols.values() for symbol in symbols),
    )
