import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipeline.languages.lean.text import doc_text, read_statement
from evaluators.cleaning.answer import Answer
from evaluators.cleaning.english import clean_english
from evaluators.cleaning.lean import clean_lean

SIGNATURE = "(n : ℕ) (h : 0 < n) : n ≠ 0"
THEOREM = f"theorem pos_ne {SIGNATURE}"
WRONG = "theorem draft : 1 = 2 := by simp"
ENGLISH = "Let $n > 0$. Show that $n \\neq 0$."


@pytest.mark.parametrize(
    "raw",
    [
        THEOREM,
        f"{THEOREM} :=",
        f"import Mathlib\n\n/-- A doc.\ntheorem no : False -/\n{THEOREM} := by\n  omega",
        f"<think>\n```lean\n{WRONG}\n```\n</think>\n\n{THEOREM} := sorry",
        f"{WRONG}\n</think>{THEOREM} := sorry",
        f"{THEOREM} := sorry\n<think>Or perhaps\n{WRONG}",
        f"Sure! Here is the statement:\n\n```lean4\n{THEOREM} := by\n  sorry\n```\nThe theorem t (above) works.",
        f"Here is the statement: {THEOREM}",
        f"```lean\r\n{THEOREM} := by\r\n  cases",
        f"```lean {THEOREM} := sorry```",
        f"{THEOREM} := sorry\n```\nThat is all.",
        f"```\n{WRONG}\n```\nNo, better:\n```lean\n{THEOREM} := sorry\n```",
        f"```lean\n{THEOREM} := sorry\n```\nUse it:\n```lean\nexample : 1 ≠ 0 := pos_ne 1\n```\n```sh\nlake\n```",
        f"```lean\n{THEOREM} := sorry\n```\nWith its proof:\n```lean\ntheorem pos_ne (n : ℕ) (h :",
        f"```lean\nlemma helper : True := trivial\n{THEOREM} := sorry\nexample : True := trivial\n```",
        f"{THEOREM} := sorry\n\nEnglish: One is two.\nLean:\n{WRONG}",
        f"{THEOREM}\n\nThis says that n isn't zero. Let me know if you need more!",
        f"You can write `{THEOREM}` for it.",
        f"example {SIGNATURE} := by omega",
        "lemma pos_ne (n : ℕ)\n    (h : 0 < n) : -- the hypothesis\n  n ≠ 0 :=\nbegin\n  linarith\nend",
        f" pos_ne {SIGNATURE} ",
    ],
)
def test_the_theorem_is_found(raw):
    assert clean_lean(raw) == Answer(SIGNATURE, f"theorem thm {SIGNATURE} := by sorry")


def test_the_statement_keeps_the_open_lines_that_it_needs():
    cleaned = clean_lean(f"```lean\nimport Mathlib\nopen Real Set\nopen scoped Nat in\n{THEOREM} := sorry\n```")
    assert cleaned == Answer(SIGNATURE, f"open Real Set\nopen scoped Nat\ntheorem thm {SIGNATURE} := by sorry")


@pytest.mark.parametrize(
    ("raw", "left"),
    [
        (f" {SIGNATURE}\n", SIGNATURE),
        (f"Here is the statement:\n```lean\n{SIGNATURE}\n```", SIGNATURE),
    ],
)
def test_lean_with_no_declaration(raw, left):
    assert clean_lean(raw) == Answer(left, left)


@pytest.mark.parametrize(
    "raw",
    [
        f"<think>Proof. Hm.</think>\n{ENGLISH}",
        f"Hm.\n</think>\n\n{ENGLISH}",
        f"Certainly! Here's the statement in plain English:\n\n{ENGLISH}\n\nLet me know if you need more.",
        f"Here is the translation: {ENGLISH} I hope this helps!",
        f"The Lean theorem can be stated in natural language as follows:\n\n> {ENGLISH}",
        f"**Theorem.** {ENGLISH}\n\n**Proof.** Clear.",
        f"### Informal statement\n{ENGLISH}\n\n---\n\n### Explanation\n- `n` is a number",
        f"Problem: {ENGLISH}\nSolution: It is clear.",
        f"{ENGLISH} Proof: clear.",
        f"\\begin{{theorem}}\n{ENGLISH}\n\\end{{theorem}}\n\\begin{{proof}}Clear",
        f"Here is the statement:\n```latex\n{ENGLISH}\n```\nIt is simple.",
        f"```\n{ENGLISH}",
        f"```lean\n{THEOREM} := sorry\n```\n\nIn English:\n```text\n{ENGLISH}\n```",
        f"Let's break the Lean code down.\n1. `n` is a number.\n\n**Statement:** {ENGLISH}",
        f"{ENGLISH}\n\nHere is a breakdown of the statement:\n- n",
        f'"{ENGLISH}"',
        f"The Lean theorem states:\n\n> {ENGLISH}\n\nWould you like me to prove it?",
        f"{ENGLISH} If you have any other questions, ask.",
        f"{ENGLISH} If you'd like, I can prove it.",
        f"/-- {ENGLISH} -/\n{THEOREM}",
    ],
)
def test_the_english_is_found(raw):
    assert clean_english(raw).scored == ENGLISH


@pytest.mark.parametrize(
    "text",
    [
        "Prove the following: every field is a ring.",
        "Here $n$ is odd. Show that: $n^2$ is odd.",
        "Solutions of $x = 1$ are unique. Note: $x$ is real.",
        "Take a square. If you have any 5 points in it, two are close.",
        "Theorem 3.1 holds for all rings.",
        "Find the solution: $x + 1 = 2$.",
        "The square\n```\nA -> B\n```\ncommutes.",
        '"Even" means "not odd"',
        "Proof: the model wrote nothing else.",
    ],
)
def test_clean_english_is_left_alone(text):
    assert clean_english(text).scored == text


PIECES = ["<think>", "</think>", "```", "```lean\n", "`", "\n", " ", "theorem ", "lemma t ", "a_b ", "(x : ℕ) "]
PIECES += [
    ": ",
    ":= ",
    "by ",
    "let ",
    "/-",
    "-/",
    "--",
    "Proof. ",
    "Here is the statement:",
    "**",
    '"',
    "> ",
    "Sure!",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_cleaning_again_changes_nothing(raw):
    english, lean = clean_english(raw).scored, clean_lean(raw)
    assert clean_english(english).scored == english
    assert clean_lean(lean.scored).scored == lean.scored
    assert bool(lean.scored) == bool(lean.statement) == (lean.no_answer is None)


@pytest.mark.parametrize(
    ("name", "english", "lean"),
    [
        ("minif2f.jsonl", "informal_prefix", "formal_statement"),
        ("proofnet.jsonl", "informal_prefix", "formal_statement"),
        ("connf_benchmark.jsonl.gz", "informal_stmt", "formal_stmt"),
    ],
)
def test_real_references_are_left_alone(corpora, name, english, lean):
    with (gzip.open if name.endswith("gz") else open)(corpora / "lean" / name, "rt", encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    for row in rows[:: 1 + len(rows) // 500]:
        text, signature = doc_text(row[english]), read_statement(row[lean]).declaration.signature
        assert clean_english(text).scored == text
        assert clean_lean(row[lean]).scored == clean_lean(signature).scored == signature
