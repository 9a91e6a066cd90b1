"""Each fast path against the library that defines it."""

import gzip
import importlib
import json
import pkgutil
import random
import string
import zipfile
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean

import pytest
import sacrebleu
from hypothesis import example, given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from rouge_score import rouge_scorer, tokenize
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

import evaluators
from data_pipeline import InputError
from evaluators.metrics import builtin, ngrams
from evaluators.metrics.builtin.meteor import find_wordnet, open_wordnet
from evaluators.metrics.registry import METRICS
from evaluators.metrics.tokens import MATH_TOKEN, Vocabulary
from tests.support.jobs import write_jsonl
from tests.support.scoring import rows_of, value

close = partial(pytest.approx, abs=1e-9)
PIECES = [
    *"ab1 2.,-\n\t\0∀ℝ≤𝕜İ\\{}'&",
    "the ",
    " x ",
    "\\frac",
    "&amp;",
    "&lt;",
    "<skipped>",
    "-\n",
    "\u00a0",
    "3.14",
]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
filled = texts.filter(str.strip)
corpora_of_texts = st.lists(st.tuples(texts, st.lists(filled, min_size=1, max_size=3)), min_size=1, max_size=6)


def test_the_registry_has_each_metric_of_each_module_once():
    modules = pkgutil.iter_modules(builtin.__path__, f"{builtin.__name__}.")
    names = [name for module in modules for name in importlib.import_module(module.name).METRICS]
    assert sorted(names) == sorted(METRICS)


@given(texts)
@example("a-\nb c-\n")
@example(" ".join(f"a{symbol}b 1{symbol}2" for symbol in string.punctuation))
@example("<skip<skipped>ped>\n&amp;lt;")
def test_tokenizers(text):
    def tokens(name):
        vocabulary = Vocabulary(name)
        return vocabulary.decode(vocabulary.encode(text))

    assert tokens("13a") == Tokenizer13a()(text.rstrip()).split()
    assert tokens("alnum") == tokenize.tokenize(text, None)
    assert tokens("whitespace") == text.split()
    assert tokens("math") == MATH_TOKEN.findall(text)
    assert "".join(tokens("math")) == "".join(text.split())


def test_math_tokens():
    assert (
        " ".join(MATH_TOKEN.findall(r"Let \frac{x_1}{2.5}≤αβ, \{n\}."))
        == r"Let \frac { x _ 1 } { 2.5 } ≤ αβ , \{ n \} ."
    )


def reference_streams(references):
    return [
        [texts[index] if index < len(texts) else None for texts in references]
        for index in range(max(map(len, references)))
    ]


@given(corpora_of_texts)
def test_bleu_and_chrf_equal_sacrebleus(rows):
    predictions, references = map(list, zip(*rows, strict=True))
    streams = reference_streams(references)
    assert value("bleu", predictions, references, tokenizer="13a") == close(
        sacrebleu.corpus_bleu(predictions, streams).score
    )
    assert value("chrf", predictions, references) == close(sacrebleu.corpus_chrf(predictions, streams).score)
    for metric, order in (("sentence_bleu", 4), ("sentence_bleu2", 2)):
        bleu = sacrebleu.BLEU(max_ngram_order=order, effective_order=True)
        expected = fmean(bleu.sentence_score(*row).score for row in rows)
        assert value(metric, predictions, references, tokenizer="13a") == close(expected)


@given(corpora_of_texts)
def test_rouge_l_equals_rouge_scores_and_edits_equal_rapidfuzzs(rows):
    predictions, references = zip(*rows, strict=True)
    rouge = rouge_scorer.RougeScorer(["rougeL"])
    expected = fmean(rouge.score_multi(wanted, written)["rougeL"].fmeasure for written, wanted in rows)
    assert value("rouge_l", predictions, references, tokenizer="alnum") == close(100 * expected)

    def nearest(measure):
        return [min(measure(MATH_TOKEN.findall(a), MATH_TOKEN.findall(b)) for b in wanted) for a, wanted in rows]

    distances = nearest(Levenshtein.distance)
    assert value("edit", predictions, references) == close(fmean(distances))
    assert value("edit_rate", predictions, references) == close(
        100 * fmean(nearest(Levenshtein.normalized_distance))
    )
    for metric, most in (("exact", 0), ("edit_le1", 1), ("edit_le2", 2), ("edit_le3", 3)):
        assert value(metric, predictions, references) == close(100 * fmean(d <= most for d in distances))


@pytest.mark.parametrize("symbols", [3, 300, 5000, 70_000])
def test_ngrams_over_alphabets_too_large_for_one_key(symbols, monkeypatch):
    rng = random.Random(symbols)
    monkeypatch.setattr(ngrams, "CHUNK_SYMBOLS", 4096)  # so that short texts are parted, and one outgrows a part
    written = ["".join(chr(rng.randrange(symbols)) for _ in range(length)) for length in (0, 5, 900, 2500, 5000)]
    wanted = [text[3:] + text[:400] for text in written]

    def grams(text, n):
        return Counter(text[i : i + n] for i in range(len(text) - n + 1))

    expected = [
        [(grams(a, n) & grams(b, n)).total() for n in range(1, 7)] for a, b in zip(written, wanted, strict=True)
    ]
    assert ngrams.clipped_matches([written, wanted], 6).tolist() == expected


def test_symbols_count():
    assert value("rouge_l", ["∀ x ∈ ℕ"], ["∃ x ∈ ℕ"]) == close(75)
    assert value("rouge_l", ["α ≤ β"], ["α ≤ γ"]) == close(200 / 3)
    pair = ["∀ x : ℝ, x ≤ y"], ["∃ x : ℕ, x ≥ y"]
    assert (value("rouge_l", *pair), value("rouge_l", *pair, tokenizer="alnum")) == (62.5, 100)


def test_each_metric_takes_its_own_best_of_k():
    reference, near, cites = "by [[A]] it is so and done", "by [[B]] it is so and done", "[[A]]"
    assert value("ref_f1@2", [[near, cites]], [reference]) == 100
    assert value("edit@2", [[cites, near]], [reference]) == 1
    assert value("bleu@2", [[cites, near]], [reference]) == value("bleu", [near], [reference])
    rows = [
        {"first": cites, "second": near, "reference": reference},
        {"first": "", "second": cites, "reference": cites},
    ]
    result = evaluators.score(rows, prediction=["first", "second"], metrics="edit@2")
    assert result["metrics"]["edit@2"]["value"] == 0.5
    assert result["metrics"]["edit@2"]["signature"].endswith("best-of:2|samples:2")


def test_reference_scores_are_means_of_rows():
    predictions = ["[[A|a]] [[A]] [[X]]", r"\ref{b}", "none", "none", "[[A]]"]
    references = ["[[A]] [[B]] [[C]] [[D]]", r"\ref{b}", "[[A]]", "none", "none"]
    assert value("ref_precision", predictions, references) == close((50 + 100 + 0 + 100 + 0) / 5)
    assert value("ref_recall", predictions, references) == close((25 + 100 + 0 + 100 + 0) / 5)
    assert value("ref_f1", predictions, references) == close((100 / 3 + 100 + 0 + 100 + 0) / 5)


def test_metrics_against_a_corpus(tmp_path):
    pages = [{"title": "Gold Page", "text": r"A compact set has a \cover"}, {"title": "Other", "text": "metric"}]
    corpus = write_jsonl(tmp_path / "pages.jsonl", pages)
    written = [r"[[Gold_Page]] [[Other]] [[Invented]] [[Fake]] so the Compact \cover is metric, hence finite", "x"]
    wanted = ["[[Gold Page]]", "[[Other]]"]
    scores = [
        value(name, written, wanted, corpus=corpus) for name in ("ref_hallucinated", "ref_non_gold", "ref_terms")
    ]
    assert scores == [50, 25, 50]
    assert value("ref_hallucinated", ["x"], ["[[Other]]"], corpus=corpus) is None
    assert value("ref_hallucinated@2", [["x", "[[Other]] [[Fake]]"]], ["[[Other]]"], corpus=corpus) == 50
    with pytest.raises(InputError, match="ref_terms needs the pages"):
        value("ref_terms", written, wanted)


@pytest.mark.parametrize(
    "file", ["proofwiki/proofwiki_relinked.json.gz", "stacks/naturalproofs_stacks_rebuilt.json.gz"]
)
def test_real_proofs_cite_pages_that_exist(corpora, file):
    theorems = json.loads(gzip.decompress((corpora / file).read_bytes()))["dataset"]["theorems"]
    proofs = ["\n".join(proof["contents"]) for theorem in theorems[:1500] for proof in theorem["proofs"]]
    # Stacks also cites sections and equations, which are no pages.
    most = 0.5 if "proofwiki" in file else 20
    assert value("ref_hallucinated", proofs, ["none"] * len(proofs), corpus=str(corpora / file)) < most


@pytest.fixture(scope="module")
def wordnet():
    return find_wordnet(None)


sentences = st.lists(
    st.sampled_from(["The", "the", "cars", "auto", "is", "big", "large", "running", "runs", "∀"]), max_size=9
)


@given(
    st.lists(
        st.tuples(sentences, st.lists(sentences.filter(bool), min_size=1, max_size=2)), min_size=1, max_size=4
    )
)
def test_meteor_equals_nltks(wordnet, rows):
    from nltk.translate.meteor_score import meteor_score

    expected = fmean(meteor_score(wanted, written, wordnet=open_wordnet(wordnet)) for written, wanted in rows)
    predictions, references = [" ".join(row[0]) for row in rows], [list(map(" ".join, row[1])) for row in rows]
    assert value("meteor", predictions, references) == close(100 * expected)


def test_meteor_knows_synonyms_from_a_folder_or_a_zip_and_never_does_without(wordnet, tmp_path):
    # Three matches in one chunk: 1 - 0.5 * (1/3)^3.
    expected = close(100 * (1 - 0.5 / 27))
    assert value("meteor", ["a big car"], ["a great auto"]) == expected
    if Path(wordnet).is_dir():
        with zipfile.ZipFile(tmp_path / "wordnet.zip", "w") as archive:
            for file in filter(Path.is_file, Path(wordnet).iterdir()):
                archive.write(file, f"wordnet/{file.name}")
        assert value("meteor", ["a big car"], ["a great auto"], wordnet=str(tmp_path / "wordnet.zip")) == expected
    with pytest.raises(InputError, match=r"meteor needs WordNet, and there is none in"):
        value("meteor", ["a"], ["a"], wordnet=str(tmp_path))


@pytest.mark.parametrize(
    ("name", "column", "bleu", "chrf"),
    [
        ("codex_12shot_formalize", "formal_statement", 35.3078, 42.1991),
        ("codex_12shot_informalize", "nl_statement", 33.5567, 42.7904),
        ("retrieval", "formal_statement", 25.5473, 35.956),
        ("proofgpt-1.3b_6shot_formalize", "formal_statement", 12.0956, 24.8713),
    ],
)
def test_real_predictions(corpora, name, column, bleu, chrf):
    file = corpora / f"predictions/{name}.jsonl.gz"
    rows = list(map(json.loads, gzip.decompress(file.read_bytes()).splitlines()))
    written, wanted = [row[f"gpt_{column}"] for row in rows], [row[column] for row in rows]
    scores = evaluators.score(file, prediction=f"gpt_{column}", reference=column, tokenizer="13a")["metrics"]
    assert (round(scores["bleu"]["value"], 4), round(scores["chrf"]["value"], 4)) == (bleu, chrf)
    assert scores["bleu"]["value"] == close(sacrebleu.corpus_bleu(written, [wanted]).score)
    assert scores["chrf"]["value"] == close(sacrebleu.corpus_chrf(written, [wanted]).score)
    rouge = rouge_scorer.RougeScorer(["rougeL"])
    expected = fmean(rouge.score(*pair)["rougeL"].fmeasure for pair in zip(wanted, written, strict=True))
    assert value("rouge_l", written, wanted, tokenizer="alnum") == close(100 * expected)


def test_perplexity_pools_tokens():
    rows = rows_of("ab", "ab", nll=[4.0, 9.0], target_tokens=[1, 9])
    assert evaluators.score(rows, metrics="perplexity")["metrics"]["perplexity"]["value"] == close(
        2.718281828459045**1.3
    )
