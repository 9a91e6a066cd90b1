"""The Mizar tokenizer, splitter and writer on a sample of the real library, and against derived files."""

import gzip
import json
import re

import pytest

from data_pipeline.core.storage import Location
from data_pipeline.languages.mizar import syntax
from data_pipeline.languages.mizar.grammar import parse_statement
from data_pipeline.languages.mizar.latex import to_latex
from data_pipeline.languages.mizar.statements import statements, theorems
from data_pipeline.languages.mizar.tokens import Vocabularies
from data_pipeline.mml.library import Library
from tests.data_pipeline.languages.test_mizar import is_balanced


@pytest.fixture(scope="module")
def library(corpora):
    return Library(Location.of(corpora / "mizar"))


@pytest.fixture(scope="module")
def vocabularies(library):
    return Vocabularies(library.text("vocabularies"))


def sample(library, part, step):
    names = set(library.order()[2::step])
    return {name[:-4]: text for name, text in library.files(part) if name[:-4] in names}


def json_lines(path):
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def articles(library, vocabularies):
    lexicons = {text: vocabularies.of_article(text) for text in sample(library, "articles", 80).values()}
    return [(found.tokens, lexicon) for text, lexicon in lexicons.items() for found in statements(text, lexicon)]


@pytest.fixture(scope="module")
def abstracts(library, vocabularies):
    found = sample(library, "abstracts", 15)
    return {name: list(theorems(text, vocabularies.of_article(text))) for name, text in found.items()}


def test_real_statements_become_balanced_sentences(articles):
    sentences = [to_latex(tokens, lexicon) for tokens, lexicon in articles]
    assert len(sentences) > 10_000
    assert [sentence for sentence in sentences if not is_balanced(sentence)] == []
    assert not {"by", "from", "proof", "end", "now"} & {token for tokens, _ in articles for token in tokens}


def uses(tree):
    if isinstance(tree, syntax.Application | syntax.Relation):
        yield tree.symbol, len(tree.left), len(tree.right)
    elif isinstance(tree, syntax.Type):
        yield tree.symbol, 0, len(tree.arguments)
    for part in tree:
        if isinstance(part, tuple):
            yield from uses(part)


def test_symbols_get_as_many_arguments_as_the_library_gives_them(articles, corpora):
    formats = {
        (row["symbol"], row["left_args"] or 0, len(row["visible"]) - (row["left_args"] or 0))
        for row in json_lines(corpora / "mizar/patterns.jsonl.gz")
    }
    symbols = {symbol for symbol, _, _ in formats}
    agree = [
        all(use in formats for use in uses(parse_statement(tokens, lexicon)) if use[0] in symbols)
        for tokens, lexicon in articles
    ]
    assert sum(agree) / len(agree) > 0.995


def test_theorems_agree_with_the_derived_table(abstracts, corpora):
    found = {f"{each.article}:{each.number}": each for article in abstracts.values() for each in article}
    rows = [row for row in json_lines(corpora / "mizar/mizar_tptp.jsonl.gz") if row["article"] in abstracts]
    assert len(rows) > 2000
    counts_agree = []
    for row in rows:
        theorem = found[row["mizar_name"]]
        assert "".join(theorem.tokens) == re.sub(r"\s", "", row["mizar"])
        if not {"for", "ex", "{", "..."} & {*theorem.tokens} and "{" not in theorem.reservations:
            counts_agree.append(theorem.reservations.count("reserve") == row["tptp"].count("! ["))
    assert len(counts_agree) > 500
    assert all(counts_agree)


def test_reservations_are_among_the_derived_ones(abstracts, corpora):
    derived = json.loads((corpora / "mizar/reservations.json").read_text())
    found = {
        (name, *reservation)
        for name, article in abstracts.items()
        for theorem in article
        for reservation in re.findall(r"reserve (\S+) for (.*?) ;", " ".join(theorem.reservations))
    }
    assert len(found) > 500
    for article, name, type_ in found:
        text = re.sub(r"\s", "", "".join(derived[article]))
        assert re.search(rf"(reserve|,){name}(,\w+)*for{re.escape(type_.replace(' ', ''))}[,;]", text)
