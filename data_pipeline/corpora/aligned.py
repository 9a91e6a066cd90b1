"""The table of statements in both languages, cut into tokens as the monolingual text is."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from data_pipeline.core.errors import InputError
from data_pipeline.core.storage import Location
from data_pipeline.corpora.building import in_file
from data_pipeline.corpora.overlap import latex_key, mizar_key, renamed_mizar_key
from data_pipeline.languages.english.latex_tokens import tokenize_latex
from data_pipeline.languages.mizar.statements import statements, theorems
from data_pipeline.languages.mizar.tokens import Lexicon, MizarSyntaxError, Vocabularies
from data_pipeline.languages.wiki.mentions import page_title
from data_pipeline.languages.wiki.sentences import split_sentences
from data_pipeline.mml.library import Library
from data_pipeline.readers.tables import Column, PlacedCells, as_text, read_table

ORIGINS = {"title": Column("title", "", required=False), "theorem": Column("mizar_name", "", required=False)}
"""Where a table has them, they name a statement's page and theorem, whose words may have changed since."""
ROLES = ("source", "target", "id", "split")


@dataclass
class Aligned:
    rows: list[PlacedCells] = field(default_factory=list)
    titles: set[str] = field(default_factory=set)
    latex_statements: set[str] = field(default_factory=set)
    """The keys of what must not be trained on, as are the rest."""
    latex_sentences: set[str] = field(default_factory=set)
    mizar: set[str] = field(default_factory=set)
    renamed_mizar: set[str] = field(default_factory=set)

    def hold_back(self, tokens: list[str], lexicon: Lexicon) -> None:
        self.mizar.add(mizar_key(tokens))
        self.renamed_mizar.add(renamed_mizar_key(tokens, lexicon))


def read_aligned_cells(file: Location, columns: Mapping[str, Column]) -> Iterator[tuple[str, dict[str, str]]]:
    wanted = {role: column for role, column in columns.items() if role in ROLES}
    for place, cells in read_table(file, wanted | ORIGINS):
        yield place, {role: as_text(cell, place, role) for role, cell in cells.items()}


class _Abstracts:
    def __init__(self, library: Library, vocabularies: Vocabularies) -> None:
        self.texts, self.vocabularies = dict(sorted(library.files("abstracts"))), vocabularies
        self.lexicon = functools.cache(self._lexicon)

    @functools.cached_property
    def _unspaced(self) -> dict[str, str]:
        return {name: "".join(text.split()) for name, text in self.texts.items()}

    def holding(self, statement: str) -> str | None:
        key = "".join(statement.split()).removeprefix("theorem").rstrip(";")
        return next((name for name, text in self._unspaced.items() if key in text), None)

    def _lexicon(self, name: str) -> Lexicon:
        with in_file(name):
            return self.vocabularies.of_article(self.texts[name])

    def theorem(self, name: str, number: int) -> list[str] | None:
        with in_file(name):
            found = theorems(self.texts[name], self.lexicon(name))
            return next((theorem.tokens for theorem in found if theorem.number == number), None)


def _mizar_statements(text: str, lexicons: list[Lexicon], place: str) -> tuple[list[list[str]], Lexicon]:
    """By the first lexicon that has all its symbols."""
    for lexicon in lexicons:
        try:
            return [found.tokens for found in statements(f"begin\n{text}\n;", lexicon)], lexicon
        except MizarSyntaxError as error:
            problem = error.problem
    raise InputError(f"{place}: the target is not Mizar: {problem}.")


def read_aligned(
    file: Location, columns: Mapping[str, Column], library: Library, vocabularies: Vocabularies
) -> Aligned:
    aligned, abstracts = Aligned(), _Abstracts(library, vocabularies)
    for place, cells in read_aligned_cells(file, columns):
        sentences = split_sentences(cells["source"])
        aligned.titles.add(page_title(cells.pop("title", "")))
        aligned.latex_statements.add("".join(map(latex_key, sentences)))
        aligned.latex_sentences.update(map(latex_key, sentences))

        named = re.fullmatch(r"\s*(\w+):(\d{1,9})?.*", cells.pop("theorem", ""), re.DOTALL)
        article: str | None = f"{named[1].lower()}.abs" if named else None
        if article not in abstracts.texts:
            article = abstracts.holding(cells["target"])
        elif named and named[2] and (theorem := abstracts.theorem(article, int(named[2]))):
            aligned.hold_back(theorem, abstracts.lexicon(article))
        own = [abstracts.lexicon(article)] if article else []
        found, lexicon = _mizar_statements(cells["target"], [*own, vocabularies.whole()], place)
        for tokens in found:
            aligned.hold_back(tokens, lexicon)

        source, target = " ".join(tokenize_latex(" ".join(sentences))), " ".join(map(" ".join, found))
        aligned.rows.append((place, {"split": "valid", **cells, "source": source, "target": target}))
    aligned.titles.discard("")
    aligned.latex_statements.discard("")
    return aligned
