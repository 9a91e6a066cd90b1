"""However a reply wraps a statement, its score and Lean's verdict on it are those of the statement alone."""

import random

import pytest

import evaluators
from data_pipeline.readers.synthetic.pairs import generate_pairs
from evaluators.cleaning.lean import clean_lean
from tests.support.commands import read_jsonl
from tests.support.data.replies import REASONING, wrapped

IN_CONTEXT = {
    "open Nat in theorem t (n : Nat) : succ n = n + 1 := by sorry": "ok",
    "universe u\nvariable {α : Type u}\n\n@[simp] theorem t (a : α) : id a = a := rfl": "ok",
    "namespace A\ndef double (n : Nat) : Nat := n + n\n\ntheorem t : double 1 = 2 := by\n  decide\nend A": "ok",
    "theorem t (x : BitVec 8) :\n    ~~~x = (id <| x |>.not) := by sorry": "ok",
    "theorem t : g 1 = 2 := by sorry\n": "not ok",
    'theorem t (n : Nat) : n = "a" := by sorry': "not ok",
}


def assert_wrapping_changes_nothing(statements, checker, wrappings):
    """Gives the verdicts."""
    rng = random.Random(0)
    sources = [statement for statement in statements for _ in range(wrappings)]
    replies = [wrapped(statement, rng) for statement in sources]
    for statement, reply in zip(sources, replies, strict=True):
        assert clean_lean(reply).scored == clean_lean(statement).scored != "", reply
    expected = [result.verdict for result in checker.check(sources)]
    found = checker.check([clean_lean(reply).statement for reply in replies])
    for verdict, result, reply in zip(expected, found, replies, strict=True):
        assert result.verdict == verdict, reply
    rows = [{"prediction": reply, "reference": source} for reply, source in zip(replies, sources, strict=True)]
    assert evaluators.score(rows, clean="lean", metrics="exact", resamples=100)["metrics"]["exact"]["value"] == 100
    return expected[::wrappings]


def test_statements_in_core_lean(typer):
    generated = dict.fromkeys((row["target"] for _, row in generate_pairs(12, 0)), "ok")
    expected = IN_CONTEXT | generated
    verdicts = assert_wrapping_changes_nothing(list(expected), typer, 8)
    assert ["ok" if verdict == "ok" else "not ok" for verdict in verdicts] == list(expected.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minif2f.jsonl", "proofnet.jsonl"])
def test_real_statements(parser, corpora, name):
    statements = [row["formal_statement"] for row in read_jsonl(corpora / "lean" / name)]
    verdicts = assert_wrapping_changes_nothing(statements, parser, 2)
    assert verdicts.count("ok") > 0.9 * len(statements)


@pytest.mark.parametrize(("opening", "closing"), REASONING)
def test_a_statement_in_reasoning_is_no_answer(opening, closing):
    thought = opening + "So:\n```lean\ntheorem t : 1 = 1 := rfl\n```\n"
    assert clean_lean(thought).no_answer == "reasoning_cut_off"
    assert clean_lean(thought + closing).no_answer == "only_reasoning"
    assert clean_lean(f"{thought}{closing}I cannot do that.").no_answer == "no_statement"
