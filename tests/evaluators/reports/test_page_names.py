"""A page is one page under all its names, and two pages are never taken for one."""

import pytest

import evaluators
from data_pipeline import InputError
from data_pipeline.readers.pages import read_pages
from evaluators.reports.citations import GOLD, kind_of
from tests.support.jobs import write_jsonl
from tests.support.scoring import rows_of

METRICS = ["ref_precision", "ref_recall", "ref_f1", "ref_non_gold", "ref_hallucinated"]


@pytest.fixture
def corpus(tmp_path):
    pages = [{"title": "groups-lemma-a", "aliases": ["lemma-a"]}, {"title": "groups-lemma-b"}]
    return write_jsonl(tmp_path / "pages.jsonl", pages)


@pytest.mark.parametrize(
    ("written", "gold", "expected"),
    [
        (r"\ref{lemma-a}", r"\ref{groups-lemma-a}", [100, 100, 100, 0, 0]),
        (r"\ref{groups-lemma-a}", r"\ref{lemma-a}", [100, 100, 100, 0, 0]),
        (r"\ref{lemma-a} \ref{groups-lemma-a} \ref{groups-lemma-b}", r"\ref{lemma-a}", [50, 100, 200 / 3, 50, 0]),
    ],
)
def test_an_alias_cites_its_page(corpus, written, gold, expected):
    found = evaluators.score(rows_of([written], [gold]), metrics=METRICS, corpus=corpus)["metrics"]
    assert [found[name]["value"] for name in METRICS] == pytest.approx(expected)
    assert "aliases:none" not in found["ref_f1"]["signature"]


def test_with_no_corpus_the_signature_says_that_aliases_are_unknown():
    rows = rows_of([r"\ref{lemma-a}"], [r"\ref{groups-lemma-a}"])
    found = evaluators.score(rows, metrics="ref_f1")["metrics"]["ref_f1"]
    assert (found["value"], "aliases:none" in found["signature"]) == (0, True)


def test_the_report_marks_an_alias_as_gold(corpus):
    assert kind_of("lemma-a", {"groups-lemma-a"}, read_pages(corpus)) == GOLD


def test_titles_that_differ_only_after_a_hash_are_refused(tmp_path):
    pages = write_jsonl(tmp_path / "pages.jsonl", [{"title": "Lemma #1"}, {"title": "Lemma #2"}])
    with pytest.raises(InputError, match="'Lemma #2' and 'Lemma #1' are one page"):
        read_pages(pages)
