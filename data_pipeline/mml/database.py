"""Mizar's exported database, `prel/`: constructors, notations and registrations in XML, as formulas.

Names are those of MPTP: `k3_funct_2` is the third functor of the article FUNCT_2.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from data_pipeline.core.errors import InputError
from data_pipeline.languages.mizar.tokens import Symbol, Vocabularies
from data_pipeline.languages.tptp.formulas import (
    EQUALS,
    FOR_ALL,
    IFF,
    IMPLIES,
    Apply,
    Connective,
    Formula,
    Quantified,
    Term,
    Variable,
    conjunction,
    free_variables,
    negation,
)
from data_pipeline.mml.library import Library
from data_pipeline.soft_types.theory import AXIOM, Annotated

SET, EQUALITY = "m1_hidden", "r1_hidden"
SUBJECT = Variable("X")
FUNCTORS, TYPES = "KUG", "MLV"
"""The kinds that make terms (functor, selector, aggregate), and types (mode, structure, attribute)."""
# mml.vct leaves out the symbols that are part of the language.
_BUILT_IN = {"K": "[ { (", "L": "] } )", "M": "set", "R": "= <> in", "V": "strict"}
_VOCABULARY_KIND = {"L": "G"}


class Notation(NamedTuple):
    """A way to write a constructor, or an expandable mode, with some arguments hidden."""

    pattern: Apply
    kind: str
    symbol: str
    closing: str
    """The right bracket, if the symbol is a left one."""
    left: int
    """How many arguments stand before the symbol."""
    priority: int
    guards: tuple[Formula, ...]
    meaning: Formula
    """For a functor, a term."""
    expandable: bool


def closed(guards: Sequence[Formula], conclusion: Formula) -> Formula:
    body = Connective(IMPLIES, (conjunction(list(guards)), conclusion)) if guards else conclusion
    names = tuple(sorted(free_variables(body), key=lambda name: (name == SUBJECT.name, len(name), name)))
    return Quantified(FOR_ALL, names, body) if names else body


def _locus(number: int) -> Variable:
    return Variable(f"A{number}")


def _child(element: Element, tag: str) -> Element:
    if (found := element.find(tag)) is None:
        raise ValueError(f"a {element.tag} has no {tag}")
    return found


class _File:
    """One file numbers the constructors of the articles in its signature, and then its own, from 1."""

    def __init__(self, article: str, root: Element, database: "Database") -> None:
        self.article, self.root, self.database = article, root, database
        articles = [entry.attrib["name"].lower() for entry in root.findall("Signature/ArticleID")]
        self.names: defaultdict[str, list[str]] = defaultdict(lambda: [""])
        for imported in dict.fromkeys([*articles, article]):
            for kind, names in database.constructors.get(imported, {}).items():
                self.names[kind] += names

    def term(self, element: Element) -> Term:
        if element.tag == "LocusVar":
            return _locus(int(element.attrib["nr"]))
        if element.tag == "Num":
            return Apply(str(int(element.attrib["nr"])))
        return Apply(self.names[element.attrib["kind"]][int(element.attrib["nr"])], tuple(map(self.term, element)))

    def adjectives(self, cluster: Element, subject: Term) -> list[Formula]:
        literals = []
        for item in cluster:
            atom = Apply(self.names["V"][int(item.attrib["nr"])], (subject, *map(self.term, item)))
            literals.append(negation(atom) if item.get("value") == "false" else atom)
        return literals

    def type(self, element: Element, subject: Term) -> list[Formula]:
        """The adjectives, then the mode unless it is `set`, which every term has."""
        mode = self.names["L" if element.attrib["kind"] == "G" else "M"][int(element.attrib["nr"])]
        arguments = [self.term(child) for child in element if child.tag != "Cluster"]
        radix = [] if mode == SET else [Apply(mode, (subject, *arguments))]
        return [*self.adjectives(_child(element, "Cluster"), subject), *radix]

    def loci(self, element: Element) -> tuple[tuple[Term, ...], list[Formula]]:
        types = list(_child(element, "ArgTypes"))
        loci = tuple(_locus(number) for number in range(1, len(types) + 1))
        return loci, [guard for locus, item in zip(loci, types, strict=True) for guard in self.type(item, locus)]

    def name(self, element: Element, prefix: str) -> str:
        return f"{prefix}{int(element.attrib['nr'])}_{self.article}"

    def constructor_formulas(self) -> Iterator[Annotated]:
        for element in self.root.findall("Constructor"):
            kind = element.attrib["kind"]
            name, (loci, guards) = self.name(element, kind.lower()), self.loci(element)
            new = _applied(name, kind, loci)
            if number := int(element.get("redefnr", 0)):
                original = _applied(self.names[kind][number], kind, loci[int(element.get("superfluous", 0)) :])
                same = Apply(EQUALS, (new, original)) if kind in FUNCTORS else Connective(IFF, (new, original))
                if kind != "R":
                    yield Annotated(f"redefinition_{name}", AXIOM, closed(guards, same))
            subject, guards = (new, guards) if kind in FUNCTORS else (SUBJECT, [*guards, new])
            gained = [part for item in element.findall("Typ") for part in self.type(item, subject)]
            if gained and kind != "V":
                yield Annotated(f"dt_{name}", AXIOM, closed(guards, conjunction(gained)))

    def registration_formulas(self) -> Iterator[tuple[bool, Annotated]]:
        """Each with whether it asks anything of other terms. Existential ones give no type, and are left out."""
        for element in self.root:
            if element.tag not in ("CCluster", "FCluster"):
                continue
            guards, clusters, original = self.loci(element)[1], element.findall("Cluster"), self.database.original
            subject = SUBJECT if element.tag == "CCluster" else original(self.term(element[1]))
            asked = self.adjectives(clusters[0], subject) if element.tag == "CCluster" else []
            asked += [part for item in element.findall("Typ") for part in self.type(item, subject)]
            if gained := self.adjectives(clusters[-1], subject):
                name = self.name(element, f"{element.tag[0].lower()}c")
                formula = closed([*guards, *map(original, asked)], conjunction(gained))
                yield bool(guards), Annotated(name, AXIOM, formula)

    def notations(self, vocabularies: Vocabularies) -> Iterator[Notation]:
        symbols: defaultdict[str, list[Symbol]] = defaultdict(lambda: [Symbol("", "")])
        for entry in self.root.findall("Vocabularies/Vocabulary/ArticleID"):
            for symbol in _symbols_of(entry.attrib["name"], vocabularies):
                symbols[symbol.kind].append(symbol)
        for element in self.root.findall("Pattern"):
            kind, form = element.attrib["kind"], _child(element, "Format").attrib
            if kind == "J":
                continue  # `the 1-sorted of X` reaches TPTP as an aggregate of selectors
            loci, guards = self.loci(element)
            visible = tuple(_locus(int(item.attrib["x"])) for item in _child(element, "Visible"))
            symbol = symbols[_VOCABULARY_KIND.get(form["kind"], form["kind"])][int(form["symbolnr"])]
            closing = symbols["L"][int(form.get("rightsymbolnr", 0))].text
            expansion = element.find("Expansion/Typ")
            pattern = _applied(self.name(element, f"n{kind.lower()}"), kind, visible)
            left, expandable = int(form.get("leftargnr", 0)), expansion is not None
            if expansion is None:
                meaning = self._constructed(element, loci)
            else:
                meaning = conjunction(self.type(expansion, SUBJECT) or [Apply(SET, (SUBJECT,))])
            yield Notation(
                pattern, kind, symbol.text, closing, left, symbol.priority, tuple(guards), meaning, expandable
            )

    def _constructed(self, pattern: Element, loci: tuple[Term, ...]) -> Formula:
        """A notation may have more loci than its constructor, which then takes the last ones."""
        kind = pattern.attrib["constrkind"]
        name = self.names[kind][int(pattern.attrib["constrnr"])]
        last = loci[len(loci) - self.database.arities[name] :]
        atom = _applied(EQUALS if name == EQUALITY else name, kind, last)
        return negation(atom) if pattern.get("antonymic") == "true" else atom


def _applied(name: str, kind: str, loci: tuple[Term, ...]) -> Apply:
    """The term that has a type comes first. In the database an attribute has it last, and a mode not at all."""
    return Apply(name, (loci[-1], *loci[:-1]) if kind == "V" else (SUBJECT, *loci) if kind in TYPES else loci)


def _symbols_of(article: str, vocabularies: Vocabularies) -> list[Symbol]:
    if article == "HIDDEN":
        return [Symbol(kind, text) for kind, texts in _BUILT_IN.items() for text in texts.split()]
    if article not in vocabularies.symbols:
        raise ValueError(f"mml.vct has no vocabulary {article}")
    return vocabularies.symbols[article]


class Database:
    def __init__(self, library: Library, vocabularies: Vocabularies) -> None:
        self.constructors: dict[str, Mapping[str, list[str]]] = {}
        """By article and kind."""
        self.arities: dict[str, int] = {}
        self._ranked: list[tuple[int, Annotated]] = []
        self.notations: list[Notation] = []
        self._originals: dict[str, tuple[str, int]] = {}
        texts, order = dict(library.files("database")), library.order()
        if f"{order[0]}.dco" not in texts:
            raise InputError(f"{library.option}{library.root}: its prel has no {order[0]}.dco.")
        for suffix in ("dco", "dcl", "dno"):
            for article in order:
                if text := texts.get(f"{article}.{suffix}"):
                    try:
                        self._read(article, ElementTree.fromstring(text), vocabularies)
                    except (ElementTree.ParseError, LookupError, ValueError, RecursionError) as error:
                        raise InputError(
                            f"{library.option}{library.root}: {article}.{suffix} is damaged, or of another "
                            f"version of the library than the rest: {error!r}"
                        ) from error

    def _read(self, article: str, root: Element, vocabularies: Vocabularies) -> None:
        declared = root.findall("Constructor")
        if declared:
            self.constructors[article] = own = defaultdict(list)
            for element in declared:
                kind = element.attrib["kind"]
                own[kind].append(name := f"{kind.lower()}{element.attrib['nr']}_{article}")
                self.arities[name] = len(_child(element, "ArgTypes"))
        file = _File(article, root, self)
        for element in declared:
            if (kind := element.attrib["kind"]) != "R" and (number := int(element.get("redefnr", 0))):
                dropped = int(element.get("superfluous", 0))
                self._originals[file.name(element, kind.lower())] = file.names[kind][number], dropped
        self._ranked += [(0, formula) for formula in file.constructor_formulas()]
        self._ranked += [(1 + guarded, formula) for guarded, formula in file.registration_formulas()]
        self.notations += file.notations(vocabularies)

    def axioms(self) -> list[Annotated]:
        """The earlier a type is found, the likelier it gives a hidden argument. So the surest come first."""
        return [formula for _, formula in sorted(self._ranked, key=lambda ranked: ranked[0])]

    def original(self, tree: Any) -> Any:
        """A term or a literal. What is registered for a redefinition holds of its original."""
        if isinstance(tree, Connective):
            return negation(self.original(tree.operands[0]))
        if tree[0] not in self._originals:
            return tree
        name, dropped = self._originals[tree.symbol]
        subject = int(name[0] != "k")
        return Apply(name, tree.arguments[:subject] + tree.arguments[subject + dropped :])
