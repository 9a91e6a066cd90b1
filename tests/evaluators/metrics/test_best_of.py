"""A plain metric scores a row's first prediction, and `METRIC@k` the expected best of k."""

import itertools
import json
from math import comb
from statistics import fmean

import pytest
import sacrebleu

import cluster
import evaluators
from data_pipeline.core.errors import InputError
from evaluators.metrics.registry import with_best_of
from tests.evaluators.commands import proofmill
from tests.support.jobs import write_jsonl
from tests.support.scoring import noisy_copies, rows_of, value

SYSTEMS = noisy_copies(12, [0.3] * 5)
REFERENCES = [row["reference"] for row in SYSTEMS[0]]
SAMPLES = [[row["prediction"] for row in rows] for rows in zip(*SYSTEMS, strict=True)]


def test_more_samples_do_not_beat_fewer():
    systems = [rows_of([texts[:count] for texts in SAMPLES], REFERENCES) for count in (5, 2, 1)]
    pairs = evaluators.compare(systems, metrics="bleu,chrf,rouge_l,edit", resamples=100)["pairs"]
    assert {(pair["difference"], pair["p_adjusted"]) for pair in pairs} == {(0, 1)}


@pytest.mark.parametrize(("first", "clean"), [("", None), (" ", None), (None, None), ("<think>so", "english")])
def test_an_empty_first_prediction_is_the_answer(first, clean):
    found = [value(name, [[first, "a"]], ["a"], clean=clean) for name in ("exact", "exact@1", "exact@2")]
    assert found == [0, 50, 100]


@pytest.mark.parametrize(("metric", "best"), [("rouge_l", max), ("edit", min)])
@pytest.mark.parametrize("k", [1, 2, 5])
def test_best_of_k_is_the_mean_over_all_draws(metric, best, k):
    rows = zip(SAMPLES[:4], REFERENCES, strict=False)
    scores = [[value(metric, [text], [reference]) for text in texts] for texts, reference in rows]
    expected = fmean(fmean(map(best, itertools.combinations(row, k))) for row in scores)
    assert value(f"{metric}@{k}", SAMPLES[:4], REFERENCES[:4]) == pytest.approx(expected)


def test_for_a_share_it_is_the_unbiased_pass_at_k():
    counts = [(0, 8), (1, 8), (3, 5), (1000, 1024)]
    samples = [["no"] * (n - right) + ["yes"] * right for right, n in counts]
    expected = fmean(100 * (1 - comb(n - right, 3) / comb(n, 3)) for right, n in counts)
    assert value("exact@3", samples, ["yes"] * 4) == pytest.approx(expected)


def test_corpus_bleu_of_all_samples_is_sacrebleus_of_the_best_sentences():
    best = [
        max(texts, key=lambda text: sacrebleu.sentence_bleu(text, [reference]).score)
        for texts, reference in zip(SAMPLES, REFERENCES, strict=True)
    ]
    expected = sacrebleu.corpus_bleu(best, [REFERENCES]).score
    assert value("bleu@5", SAMPLES, REFERENCES, tokenizer="13a") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("exact@2", "exact@2 needs 2 predictions in each row. system 1 has fewer in 1 rows, with the ids lone"),
        ("exact@0", "k must be a whole number from 1"),
        ("exact@k", "k must be a whole number from 1"),
        ("exakt@2", "Did you mean exact"),
        ("lean_pass@2", "A run gives lean_pass_at_k"),
        ("ref_terms@2", "needs the pages"),
    ],
)
def test_refusals(metric, message):
    with pytest.raises(InputError, match=message):
        evaluators.score(rows_of([["a", "b"], "a"], ["a", "a"], id=["both", "lone"]), metrics=metric)


def test_only_a_metric_of_the_text_has_a_best_of_k():
    assert with_best_of(["exact", "seconds", "lean_pass", "readability", "a.py:f"], 4)[5:] == [
        "exact@4",
        "a.py:f@4",
    ]


def test_every_output_names_it(tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", rows_of([["b", "a"]] * 4, ["a"] * 4))
    outputs = [tmp_path / f"out.{suffix}" for suffix in ("md", "tex", "csv", "html", "json")]
    flags = [*(f"-o{output}" for output in outputs), f"--rows={tmp_path}/rows.jsonl", "--metrics=exact,exact@2"]
    assert "exact@2" in proofmill("score", file, *flags).stdout
    assert all("exact@2" in output.read_text() for output in outputs)
    row = json.loads((tmp_path / "rows.jsonl").read_text().splitlines()[0])
    assert (row["exact"], row["exact@2"]) == (0, 100)


def test_a_recipe_is_refused_before_its_work_if_it_writes_fewer_than_k():
    with pytest.raises(InputError, match="exact@4 needs 4 predictions for a row, and this run writes 1"):
        cluster.load_recipe("demo/grounded", ["eval.metrics=[exact@4]"])
    recipe = cluster.load_recipe("demo/grounded", ["eval.metrics=[exact@4]", "eval.task=next_step"])
    assert recipe.eval.metrics == ["exact@4"]
