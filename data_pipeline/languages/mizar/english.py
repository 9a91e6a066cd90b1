"""English words for Mizar's modes, attributes, selectors and predicates.

In a pattern, `#1`, `#2`, ... stand for the arguments.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from data_pipeline.languages.mizar.notation import RELATION_SIGNS, escaped


def _table(text: str) -> dict[str, str]:
    return {key.strip(): words.strip() for key, _, words in (row.partition(":") for row in text.split(";"))}


_ABBREVIATIONS = _table(
    """str: structure; struct: structure; rel: relational; top: topological; fin: finite; seq: sequence;
    func: function; funct: function; sp: space; vect: vector; latt: lattice; metr: metric; sign: signature;
    add: additive; mult: multiplicative; cat: category; op: operation; oper: operation; bin: binary; un: unary;
    ms: many sorted; os: order sorted; alg: algebra; wrt: with respect to; lin: linear; dep: dependent;
    prop: proportional; pred: predicate; norm: normed; compl: complement; ort: orthogonal; part: partial"""
)
_PROPER_NAMES = frozenset(
    """Abelian Baire Banach Boolean Borel Cantor Cartesian Cauchy Dedekind Desarguesian Dickson Dynkin Euclidian
    Eulerian Fanoian Frechet Hausdorff Heyting Hilbert Huntington Jordan Lebesgue Lawson Lipschitzian Mealy Mizar
    Moore Moufangian Noetherian Pappian Petri Riemann Robbins Scott Sheffer Sylow Tarski Turing""".split()  # noqa: SIM905
)
_NOUNS = _table(
    """Nat: natural number; Real: real number; Complex: complex number; R_eal: extended real number;
    Ordinal: ordinal number; Cardinal: cardinal number; Prime: prime number; Rational: rational number;
    Subset-Family: family of subsets; Real_Sequence: sequence of real numbers; SetSequence: sequence of subsets;
    Complex_Sequence: sequence of complex numbers; ExtREAL_sequence: sequence of extended real numbers;
    Ordinal-Sequence: sequence of ordinal numbers; T-Sequence: transfinite sequence; _Graph: graph;
    XFinSequence: finite 0-sequence; Int-Location: integer location; Int_position: integer position;
    FinSeq-Location: finite sequence location; SortSymbol: sort symbol; SubRelStr: relational substructure;
    RLSStruct: real linear structure; CLSStruct: complex linear structure; AltCatStr: category structure;
    UAStr: universal algebra structure; UNITSTR: unitary space structure; NORMSTR: normed structure;
    MSSubAlgebra: subalgebra; MSAlgebra: algebra; MSSubset: subset; RealMap: real map; PartFunc: partial function;
    1-sorted: 1-sorted structure; LATTICE: lattice; VECTOR: vector; POINT: point; LINE: line; PATH: path;
    SigmaField: $ \\sigma $ -field of subsets; sigma_Measure: $ \\sigma $ -measure; RestFunc: rest;
    InternalRel: internal relation; multF: multiplication; addF: addition; ZeroF: zero; OneF: one;
    Comp: composition; carrier': second carrier; charact: characteristic; Charact: characteristics;
    L_meet: meet operation; L_join: join operation; InitS: initial state; InstructionsF: instructions;
    Tran: transition; Mult: external multiplication; lmult: left multiplication; rmult: right multiplication;
    MorphMap: morphism map; CONGR: congruence; FinalS: final states; ToleranceRel: tolerance relation"""
)
_MODE_ARGUMENTS = _table(
    """Function 2: from #1 into #2; PartFunc 2: from #1 to #2; Relation 2: between #1 and #2; Relation 1: on #1;
    FinSequence 1: of elements of #1; XFinSequence 1: of elements of #1; Morphism 2: from #1 to #2;
    Functor 2: from #1 to #2; Path 2: from #1 to #2; ManySortedSet 1: indexed by #1; Matrix 1: over #1;
    Matrix 2: over #2 of dimension #1; Matrix 3: over #3 with #1 rows and #2 columns; BinOp 1: on #1;
    UnOp 1: on #1; Tuple 2: of #1 elements of #2; ManySortedFunction 2: from #1 into #2;
    ManySortedFunction 1: indexed by #1; Polynomial 1: over #1; Polynomial 2: in #1 variables over #2;
    LinearOperator 2: from #1 into #2; VectSp 1: over #1; Functional_Sequence 2: from #1 into #2;
    sigma_Measure 1: on #1; Element 2: of #2 in #1; Equivalence_Relation 1: on #1; net 1: in #1;
    Functional 1: on #1; Term 2: of #1 over #2"""
)
_ADJECTIVES = _table(
    """co-well_founded: reversely well founded; being_line: a line; being_S-Seq: a special sequence;
    ext-real: extended real; limit_ordinal: a limit ordinal; pair: a pair; boundary: a boundary set;
    Relation-like: relation-like; bounded_above: upper bounded; bounded_below: lower bounded"""
)
_PREDICATES = _table(
    """on: lies on; ex_sup_of 2: the supremum of #1 exists in #2; ex_inf_of 2: the infimum of #1 exists in #2;
    LIN 3: #1 , #2 and #3 are collinear; Mid 3: #2 lies between #1 and #3; Joins 4: #1 joins #2 and #3 in #4;
    are_Prop 2: #1 and #2 are proportional; are_congruent_mod 3: #1 and #2 are congruent modulo #3;
    reduces 3: #1 reduces #2 to #3; is_an_arc_of 3: #1 is an arc from #2 to #3;
    is_Walk_from 3: #1 is a walk from #2 to #3; is_homomorphism 3: #1 is a homomorphism of #2 into #3;
    is_isomorphism 3: #1 is an isomorphism of #2 and #3; are_LinDep: are linearly dependent;
    are_relative_prime: are relatively prime; is_differentiable_in: is differentiable at;
    is_continuous_in: is continuous at; is_simple_func_in: is a simple function in; is_collinear: are collinear;
    is_partial_differentiable_in: is partially differentiable at; is_sequence_on: is a sequence on;
    is_subformula_of: is a subformula of; is-connected-with: is connected with; is_<=_than: is below;
    is_>=_than: is above; is_a_triangle: form a triangle"""
)
_IRREGULAR_PLURALS = _table(
    """vertex: vertices; matrix: matrices; basis: bases; prebasis: prebases; simplex: simplices; series: series;
    automaton: automata; index: indices; calculus: calculi; locus: loci"""
)
_VERBS_OF_PARTICIPLES = {"with": "has", "having": "has", "satisfying": "satisfies", "without": "lacks"}
_PREPOSITIONS = frozenset({"of", "with", "in", "on", "from", "over", "to", "for"})
_CAMEL_CASE = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_PLAIN = re.compile(r"[A-Za-z0-9.'-]*[A-Za-z0-9][A-Za-z0-9.'-]*")
_NOUN_WITHOUT_ARTICLE = re.compile(r"(?<=^is )(?!(?:an?|the|not|in|out|independent) )[a-z -]+ of\b")
_VOWEL_SOUND = re.compile(
    r"(?!one|uni(?![mn])|unary|u[st][aeiu]|u\.|[Ee]u)[aeiouAEIOU]|[FHLMNRSX](?![a-z])|8|1[18]\b"
    r"|\$ (?:\( )?(?:[aefhilmnorsxAEFHILMNORSX8] |\\(?:alpha|omega|epsilon|eta|iota))"
)


def _word(part: str) -> str:
    is_acronym = part.isupper() and len(part) <= 4 and part.lower() not in _ABBREVIATIONS
    if is_acronym or part in _PROPER_NAMES:
        return part
    return _ABBREVIATIONS.get(part.lower(), part.lower())


def _words_of_piece(piece: str) -> str:
    if infinity := re.fullmatch(r"(\w*)([+-])infty", piece):
        return f"{infinity[1]} $ {infinity[2]} \\infty $".lstrip()
    if not _PLAIN.fullmatch(piece):
        return f"$ {RELATION_SIGNS.get(piece) or escaped(piece)} $"
    if not piece.isalnum():
        return "-".join(
            part if part.islower() else _words_of_piece(part) if part.isalnum() else part
            for part in piece.split("-")
        )
    return " ".join(map(_word, _CAMEL_CASE.findall(piece))).replace("sub ", "sub")


@lru_cache(maxsize=8192)
def words(symbol: str) -> str:
    """`SubSpace`, `TopStruct` and `bounded_on` as English. A piece that is no word becomes a formula."""
    return " ".join(_words_of_piece(piece) for piece in symbol.split("_") if piece) or f"$ {escaped(symbol)} $"


@lru_cache(maxsize=4096)
def noun(symbol: str) -> str:
    return _NOUNS.get(symbol) or re.sub(r"^(an?|the) (?=.)", "", words(symbol))


def plural(phrase: str) -> str:
    parts = phrase.split(" ")
    head = next((at - 1 for at, part in enumerate(parts) if at and part in _PREPOSITIONS), len(parts) - 1)
    word = parts[head]
    if word in _IRREGULAR_PLURALS:
        parts[head] = _IRREGULAR_PLURALS[word]
    elif re.search(r"[^aeiou]y$", word):
        parts[head] = word[:-1] + "ies"
    elif word.endswith(("ss", "us", "x", "ch", "sh")):
        parts[head] = word + "es"
    elif word[-1].isalpha() and not word.endswith("s"):
        parts[head] = word + "s"
    return " ".join(parts)


def with_article(phrase: str) -> str:
    return f"an {phrase}" if _VOWEL_SOUND.match(phrase) else f"a {phrase}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(items) if len(items) <= 2 else f"{' , '.join(items[:-1])} , and {items[-1]}"


def filled(pattern: str, arguments: Sequence[str]) -> str:
    return " ".join(arguments[int(part[1]) - 1] if part[0] == "#" else part for part in pattern.split(" "))


def mode_arguments(symbol: str, preposition: str, arguments: Sequence[str]) -> str:
    if pattern := _MODE_ARGUMENTS.get(f"{symbol} {len(arguments)}"):
        return filled(pattern, arguments)
    if len(arguments) == 2 and symbol.endswith(("morphism", "transformation", "Functor")):
        return filled("from #1 to #2", arguments)
    return f"{preposition} {listed(arguments)}"


class Quality(NamedTuple):
    """An attribute in its two uses: `a lattice with suprema`, and `L has suprema`."""

    modifier: str
    follows_noun: bool
    verb: str
    complement: str


@lru_cache(maxsize=8192)
def quality(symbol: str) -> Quality:
    text = _ADJECTIVES.get(symbol) or words(symbol)
    first, _, rest = text.partition(" ")
    if rest and first in _VERBS_OF_PARTICIPLES:
        return Quality(text, True, _VERBS_OF_PARTICIPLES[first], rest)
    if rest and first == "being":
        is_named = rest.split(" ")[0] in ("a", "an", "the", "not", "$", *_PREPOSITIONS)
        text = rest if is_named else with_article(rest)
        return Quality(f"being {text}", True, "is", text)
    if rest and first in ("a", "an"):
        return Quality(f"being {text}", True, "is", text)
    return Quality(text, False, "is", text)


def negated_verb(phrase: str) -> str:
    """`is open` becomes `is not open`, and `divides` becomes `does not divide`."""
    verb, space, rest = phrase.partition(" ")
    if verb in ("is", "are"):
        return f"{verb} not{space}{rest}"
    if not verb.endswith("s"):
        return f"do not {phrase}"
    regular = re.sub(r"(?<=ss|ch|sh)es$|s$", "", re.sub("ies$", "y", verb))
    stem = {"has": "have", "lies": "lie"}.get(verb, regular)
    return f"does not {stem}{space}{rest}"


def predicate_pattern(symbol: str, arguments: int) -> str | None:
    return _PREDICATES.get(f"{symbol} {arguments}")


@lru_cache(maxsize=4096)
def verb_phrase(symbol: str) -> str | None:
    """A predicate as words that follow a subject, or None where its name is no verb."""
    if symbol in _PREDICATES:
        return _PREDICATES[symbol]
    first = symbol.partition("_")[0]
    is_verb = first in ("are", "have", "form", "constitute", "lie") or re.fullmatch("[A-Za-z][a-z]*s", first)
    return _NOUN_WITHOUT_ARTICLE.sub(lambda found: with_article(found[0]), words(symbol)) if is_verb else None
