"""Synthetic LaTeX–Mizar: each statement of the library, and the sentence that a rule-based writer makes of it."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from data_pipeline.corpora.building import Build, Sentence, Tally, in_file, numbered, read_vocabularies
from data_pipeline.languages.english.latex_tokens import tokenize_latex
from data_pipeline.languages.mizar.latex import to_latex
from data_pipeline.languages.mizar.statements import statements
from data_pipeline.languages.mizar.tokens import MizarSyntaxError, Vocabularies
from data_pipeline.mml.library import Library

ABOUT = (
    "real Mizar statements with synthetic LaTeX, written by proofmill's rules. "
    "It differs from the corpus of Wang et al., so scores are not comparable with theirs."
)


def _pairs(vocabularies: Vocabularies, article: tuple[str, str], tally: Tally) -> Iterator[Sentence]:
    name, text = article
    seen: Counter[str] = Counter()
    tally.read["articles"] += 1
    with in_file(name):
        lexicon = vocabularies.of_article(text)
        for line, tokens, _ in statements(text, lexicon):
            tally.read["statements"] += 1
            try:
                sentence = " ".join(tokenize_latex(to_latex(tokens, lexicon)))
            except MizarSyntaxError as error:
                tally.left_out[f"statements that cannot be written: {error.reason}"] += 1
            else:
                yield numbered(f"{name}:{line}", seen), sentence, " ".join(tokens)


def build_pairs(library: Library, build: Build) -> int:
    return build.shards("pairs", partial(_pairs, read_vocabularies(library)), sorted(library.files("articles")))
