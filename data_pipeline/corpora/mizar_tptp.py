"""Mizar–TPTP: a theorem with its reservations, and its formula in pattern form, in prefix notation."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from data_pipeline.core.errors import InputError
from data_pipeline.corpora.building import Build, Sentence, Tally, in_file, read_vocabularies
from data_pipeline.languages.mizar.statements import theorems
from data_pipeline.languages.mizar.tokens import Vocabularies
from data_pipeline.languages.tptp.formulas import Malformed
from data_pipeline.languages.tptp.parsing import parse_formula
from data_pipeline.languages.tptp.prefix import to_prefix
from data_pipeline.mml.library import Library
from data_pipeline.mml.notations import Notations, read_notations
from data_pipeline.mml.pattern_form import pattern_form

ABOUT = "the library's theorems, and their formulas without hidden arguments, in prefix notation."
NO_THEOREM = "formulas whose theorem is not in the abstracts"


def _pairs(
    vocabularies: Vocabularies, notations: Notations, abstract: tuple[str, str, dict[int, str]], tally: Tally
) -> Iterator[Sentence]:
    name, text, formulas = abstract
    article, unused = name.removesuffix(".abs"), set(formulas)
    tally.read["articles"] += 1
    with in_file(name):
        found = list(theorems(text, vocabularies.of_article(text)))
    for theorem in found:
        tally.read["theorems"] += 1
        if theorem.number not in formulas:
            tally.left_out["theorems with no formula"] += 1
            continue
        unused.discard(theorem.number)
        written, title = [*theorem.reservations, *theorem.tokens], f"{theorem.article}:{theorem.number}"
        try:
            formula = pattern_form(parse_formula(formulas[theorem.number]), notations, set(written))
        except Malformed as error:
            raise InputError(f"data.path: the formula t{theorem.number}_{article}, {error}") from error
        yield title, " ".join(written), to_prefix(formula)
    tally.left_out[NO_THEOREM] += len(unused)


def build_pairs(library: Library, build: Build) -> int:
    formulas: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for name, line in library.formulas(r"t\d{1,9}_\w+").items():
        number, _, article = name[1:].partition("_")
        formulas[f"{article}.abs"][int(number)] = line
    abstracts = [(name, text, formulas.pop(name, {})) for name, text in sorted(library.files("abstracts"))]
    build.tally.left_out[NO_THEOREM] += sum(map(len, formulas.values()))
    return build.shards("pairs", partial(_pairs, read_vocabularies(library), read_notations(library)), abstracts)
