"""A definition's body is its content: in its text, its key, its tree, and what a model learns and is scored on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.core.example import PAIR_FIELDS
from data_pipeline.core.settings import DataSettings
from data_pipeline.core.shards import Shards
from data_pipeline.core.storage import Location
from data_pipeline.languages.lean.statement import canonical, parse_lean
from data_pipeline.languages.lean.text import read_statement
from data_pipeline.languages.trees import LABELS
from data_pipeline.prepare.inputs import open_inputs
from data_pipeline.prepare.records import prepare_records
from data_pipeline.readers.lean.pairs import LeanPairs
from evaluators.cleaning.lean import clean_lean
from tests.support.data.definitions import DEFINITIONS
from tests.support.jobs import write_jsonl

WORDS = ("(", ")", "x", "f", ":", ":=", "let", "by", "\n", "\n  ", "|", "=>", "where", "extends", "deriving", "1")
HEADS = ("def f", "abbrev f (x : ℕ)", "instance : C", "structure f (x : ℕ)", "inductive f (x : ℕ)")


@pytest.mark.parametrize("form", [lambda text: read_statement(text).text, canonical, clean_lean])
def test_different_bodies_stay_different(form):
    assert len(set(map(form, DEFINITIONS))) == len(DEFINITIONS)


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_a_definition_is_the_same_in_its_normal_form_and_in_a_reply(definition):
    normal, cleaned = read_statement(definition).text, clean_lean(definition)
    assert read_statement(normal).text == read_statement(cleaned.statement).text == normal
    assert canonical(normal) == canonical(definition)
    assert clean_lean(cleaned.scored).scored == cleaned.scored
    for reply in (f"Here it is:\n```lean\n{definition}\n```\nDone.", f"{definition}\n\nThis defines it."):
        assert clean_lean(reply) == cleaned


def test_a_helper_is_not_the_answer():
    assert clean_lean("def two := 2\ndef four := two + two").scored == "def two := 2\ndef thm := two + two"
    assert clean_lean("def two := 2\ndef three := 3").scored == ":= 3"


def test_a_key_is_the_same_up_to_renaming():
    first = canonical("def size (a : ℕ) : ℕ → ℕ\n  | 0 => a\n  | n + 1 => size a n")
    assert first == canonical("abbrev count (b : Nat) : ℕ → ℕ\n| 0 => b\n| k + 1 => count b k")
    assert canonical("def f := 1\ntheorem a : f = 1") != canonical("def f := 2\ntheorem a : f = 1")
    assert canonical("open A\nvariable (x : ℕ)\ntheorem a : x = x") == canonical("lemma b (y : ℕ) : y = y")
    assert first != canonical("def size (a : ℕ) : ℕ → ℕ\n  | 0 => a\n  | n + 1 => size n a")


def test_the_body_is_a_part_of_the_tree_and_needs_its_binders():
    text = "def thm (n : ℕ) (m : ℕ) : Prop := ∃ k, n = 2 * k"
    tree = parse_lean(text)
    assert {"body", "exists", "multiply"} <= {LABELS[node.label] for node in tree.nodes}
    body = tree.parts[-1]
    assert (text[body.start : body.end], body.role, body.needs) == (":= ∃ k, n = 2 * k", "conclusion", (0,))


@given(st.sampled_from(HEADS), st.lists(st.sampled_from(WORDS)))
def test_any_text_is_read_without_a_word_added(head, words):
    text = " ".join([head, *words])
    assert parse_lean(text).nodes[-1].end == len(text)
    assert canonical(text)
    content = read_statement(text).content.replace("thm", "f")
    assert "".join(content.split()) in "".join(text.split())
    assert clean_lean(scored := clean_lean(text).scored).scored == scored


@pytest.mark.parametrize(
    ("version", "targets"),
    [
        (1, ["def thm : Prop", "def thm : Group G"]),
        (
            2,
            [
                "def thm : Prop := 1 = 1",
                "def thm : Prop := 1 = 2",
                "def thm : Group G",
                "structure thm where x : ℕ",
            ],
        ),
    ],
)
def test_the_targets_of_each_version(tmp_path, version, targets):
    cells = ["def a : Prop := 1 = 1", "def a : Prop := 1 = 2", "def a : Prop := sorry", "def a : Group G := sorry"]
    rows = [
        {"informal": f"Text {number}.", "formal": lean, "split": "train"}
        for number, lean in enumerate([*cells, "structure P where\n  x : ℕ"])
    ]
    rows += [{"informal": split, "formal": f"theorem t : {split}", "split": split} for split in ("valid", "test")]
    settings = DataSettings(path=str(write_jsonl(tmp_path / "pairs.jsonl", rows)), version=version)
    inputs = open_inputs(settings, PAIR_FIELDS, LeanPairs())
    records = prepare_records(inputs, settings, PAIR_FIELDS, Location.of(tmp_path / "cache"))
    assert list(dict.fromkeys(record["target"] for record in Shards(records.files("train")))) == targets
