import random
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.languages.english.latex_tokens import tokenize_latex
from data_pipeline.languages.wiki.sentences import LAYOUT, split_sentences
from data_pipeline.languages.wiki.templates import UNKNOWN

PIECES = [
    *("{{", "}}", "{", "}", "[[", "]]", "|", "=", "$", "$$", "\\", "\\(", "\\)", "\n", " ", ". ", ":", "''", "-"),
    *("eqn", "iff", "Let", "x", "1", "é", "i.e.", "<ref>", "</ref>", "<!--", "[http://a", "==", "\r", "\0"),
]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        (r"Let $T=\left({S,\tau}\right)$ be a space.", r"Let $ T = \left ( { S , \tau } \right ) $ be a space ."),
        ("every non-empty 1-element set (Def. 12)", "every non-empty 1-element set ( Def . 12 )"),
        (r"$x-y_{n-1}\,\{\alpha2\}\\$", r"$ x - y _ { n - 1 } \, \{ \alpha 2 \} \\ $"),
        ("an $X$-valued map", "an $ X $ -valued map"),
        ("Erdős–Rényi, 100\\%", "Erdős – Rényi , 100 \\%"),
    ],
)
def test_latex_tokens(text, tokens):
    assert tokenize_latex(text) == tokens.split()


@given(st.text("ab1é²-_\\$ {\n") | st.text())
def test_tokens_lose_only_spacing_and_are_a_fixed_point(text):
    tokens = tokenize_latex(text)
    assert "".join(tokens) == "".join(text.split())
    assert tokenize_latex(" ".join(tokens)) == tokens


@pytest.mark.parametrize(
    ("page", "sentences"),
    [
        ("Let $x$ be [[Definition:Odd|odd]]. By [[Some_Lemma]], no.", ["Let $x$ be odd.", "By Some Lemma, no."]),
        ("It is small, i.e. $x < 1$, cf. Theorem 2 of J. Smith. So is $y$.", [..., "So is $y$."]),
        (r"So $a. B \text{ if $c$. Or $d$}$ and $$e. F$$ and \(g. H\) hold.", [...]),
        ("Then:\n:$a = b$\nwhere $a > 0$.\n$b$ is even.", ["Then: $a = b$ where $a > 0$.", "$b$ is even."]),
        ("We have:\n$a = b$\nHence the result.", ["We have: $a = b$", "Hence the result."]),
        ("So $\\begin{cases} 1.\nA \\end{cases}$\nDone.", ["So $\\begin{cases} 1. A \\end{cases}$", "Done."]),
        ("It costs 5$.\nIt is cheap.", ["It costs 5$.", "It is cheap."]),
        ("A '''root''' of $f'''$ {{iff}} $x^{{ab}}$.", ["A root of $f'''$ if and only if $x^{{ab}}$."]),
        ("<onlyinclude>A<ref>Book. Page</ref> [https://a.b/c set].</onlyinclude>[[File:a.png|9px]]", ["A set."]),
        (
            "So:\n{{begin-eqn}}\n{{eqn | l = \\size {a|b}\n | r = \\frac 1 {2}\n | c = {{Defof|Norm}}\n}}\n"
            "{{eqn | o = \\le | r = 1 | c = [[A|by this]] }}\n{{end-eqn}}\n{{qed}}",
            ["So: $\\size {a|b} = \\frac 1 {2}$ Definition of Norm $\\le 1$ by this"],
        ),
    ],
)
def test_sentences(page, sentences):
    found = split_sentences(page)
    assert len(found) == len(sentences)
    assert [... if wanted is ... else got for got, wanted in zip(found, sentences, strict=True)] == sentences


def test_markup_that_leaves_no_text_is_counted():
    removed = Counter()
    page = "== Proof ==\n{{tidy|soon}}We have:\n$\\blacksquare$\n$x$ is odd."
    assert split_sentences(page, removed) == ["We have:", "$x$ is odd."]
    assert removed == {LAYOUT: 2, UNKNOWN: 1}


@given(st.lists(st.sampled_from(["Let", "it", "be", "i.e.", "so.", "So:", "$a. B$", "$x$.", "\n"])))
def test_plain_text_is_kept_in_order_and_no_formula_is_cut(words):
    sentences = split_sentences(" ".join(words))
    assert " ".join(sentences).split() == " ".join(words).split()
    assert all(sentence.count("$") % 2 == 0 for sentence in sentences)


def test_fuzzing_gives_tidy_sentences():
    rng = random.Random(0)
    for _ in range(3000):
        for sentence in split_sentences("".join(rng.choices(PIECES, k=rng.randrange(40)))):
            assert sentence == " ".join(sentence.split()) != ""


@pytest.mark.parametrize(
    "piece",
    ["{{eqn|c=", "{{iff", "[[a|", "$", "$$a", "$\n", "A. B", "a-", "<ref>", "[http://a ", "a,\n", "==", "-"],
)
def test_time_is_linear(piece):
    text = piece * (50_000 // len(piece)) + "x" + "}}" * 5000
    started = time.process_time()
    tokenize_latex(" ".join(split_sentences(text)))
    assert time.process_time() - started < 2
