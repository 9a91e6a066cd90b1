"""Where a theory comes from: a TPTP file, or the Mizar library, whose theory is built once and cached."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.core.hashing import digest, file_digest, package_digest
from data_pipeline.core.storage import Location, user_cache
from data_pipeline.languages.tptp.formulas import IFF, Apply, Connective, Malformed, Use
from data_pipeline.languages.tptp.parsing import parse_statements
from data_pipeline.languages.tptp.printing import fof_statement
from data_pipeline.mml.library import Library, Part
from data_pipeline.readers.tables import read_text
from data_pipeline.soft_types.clauses import Literal, clauses
from data_pipeline.soft_types.theory import DEFINITION, Annotated, Theory

ALWAYS = ""
"""In the cache, the formulas that any term may need."""


def _formulas(text: str, origin: str) -> Iterator[Annotated]:
    for name, role, formula, _ in parse_statements(text):
        if isinstance(formula, Malformed):
            raise InputError(f"{origin}, {formula}.")
        yield Annotated(name, role, formula)


def _owner(item: Annotated) -> str:
    """The one symbol whose terms a formula of the library is about, if it can wait until that symbol is met."""
    if item.role == DEFINITION:
        return item.name
    premises, conclusion = next(clauses(item.formula))
    literal = None if isinstance(conclusion, Connective) and conclusion.symbol == IFF else Literal.of(conclusion)
    if literal is None or literal.key == "=/2" or not isinstance(literal.subject, Apply):
        return ALWAYS
    return ALWAYS if any(premise.subject == literal.subject for premise in premises) else literal.subject.symbol


def _indexed_theory(library: Library) -> dict[str, Any]:
    from data_pipeline.mml.notations import read_notations

    notations, lines = read_notations(library), defaultdict(list)
    for item in notations.formulas():
        lines[_owner(item)].append(fof_statement(*item))
    theory = notations.theory
    return {
        "symbols": sorted(theory.symbols),
        "types": sorted(theory.types),
        "unused": theory.unused,
        "formulas": {symbol: "\n".join(found) for symbol, found in lines.items()},
    }


class _IndexedTheory(Theory):
    """A formula uses a few dozen of the library's 25,000 symbols, so each one's formulas are read on demand."""

    def __init__(self, index: dict[str, Any], origin: str) -> None:
        self._waiting: dict[str, str] = index["formulas"]
        super().__init__(_formulas(self._waiting.pop(ALWAYS, ""), origin), origin)
        self.symbols.update(Use(*use) for use in index["symbols"])
        self.types.update(index["types"])
        self.unused = index["unused"]

    def need(self, symbol: str) -> None:
        if text := self._waiting.pop(symbol, None):
            self.add(_formulas(text, self.origin))


@dataclass(frozen=True)
class TheorySource:
    """Small enough to send to every worker. Each process loads the theory once."""

    address: str
    digest: str
    is_library: bool

    @classmethod
    def at(cls, address: str, option: str) -> "TheorySource":
        """`option` is how the user named it, as in `--theory `."""
        place = Location.of(address)
        if not place.exists():
            raise InputError(f"{option}{address}: no such file or folder.")
        if not place.is_folder():
            return cls(str(place), file_digest(place)[:12], False)
        library = Library(place, option)
        parts: list[Part] = ["vocabularies", "order", "database", "formulas"]
        return cls(str(place), library.digest(*parts[: 4 if library.has("formulas") else 3])[:12], True)

    @property
    def cache_file(self) -> Location:
        code = package_digest("data_pipeline", "evaluators.checkers")
        return Location.of(user_cache("theories", f"{digest(self.digest, code)}.json"))

    def build(self) -> None:
        """Put a library's theory into the cache, unless it is there."""
        if not (file := self.cache_file).exists():
            index = _indexed_theory(Library(Location.of(self.address)))
            try:
                file.write_json(index)
            except OSError as error:
                raise InputError(
                    f"{file}: {first_line(error)}. Set XDG_CACHE_HOME to a writable folder."
                ) from error

    def load(self) -> Theory:
        return _load(self)


@functools.lru_cache(maxsize=2)
def _load(source: TheorySource) -> Theory:
    if not source.is_library:
        formulas = list(_formulas(read_text(Location.of(source.address)), source.address))
        if not formulas:
            raise InputError(f"{source.address} holds no formulas.")
        return Theory(formulas, source.address)
    source.build()
    return _IndexedTheory(source.cache_file.read_json(), source.address)
