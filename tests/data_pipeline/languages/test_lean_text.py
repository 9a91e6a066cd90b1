import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.languages.lean.text import doc_text, read_statement, without_comments


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("theorem a (x : ℕ) :\n   x = x := by\n", "theorem thm (x : ℕ) : x = x"),
        ("lemma A.b' : p :=", "theorem thm : p"),
        ("example (x : ℕ) : p x := sorry", "theorem thm (x : ℕ) : p x"),
        ("@[simp]theorem a[Ring R] :p := by sorry", "theorem thm [Ring R] :p"),
        ("@[to_additive (attr := simp)]\nprivate nonrec theorem «a b».{u} : p", "theorem thm : p"),
        ("noncomputable instance (priority := 5) : Ring R where\n  one := 1", "def thm : Ring R where one := 1"),
        ("def a : Group G := by\r\n  sorry\r\n", "def thm : Group G"),
        ("abbrev a : Prop :=\n  p ∧ -- and\n    q\n\nThat is all.", "def thm : Prop := p ∧ q"),
        (
            "def f : ℕ → ℕ\n    | 0 => 1\n    | n + 1 => f n\n#eval f 1",
            "def thm : ℕ → ℕ\n  | 0 => 1\n  | n + 1 => thm n",
        ),
        ("def f (f : ℕ) := f", "def thm (f : ℕ) := f"),
        ("structure P where\n  x : ℕ\n\n  y : ℕ\nopen P", "structure thm where\n  x : ℕ\n  y : ℕ"),
        ("class C (α : Type) extends Add α", "class thm (α : Type) extends Add α"),
        ("inductive T | a | b (t : T)", "inductive thm | a | b (t : thm)"),
        ("theorem a -- one := two\n (x /- y /- z -/ -/ : ℕ) : p := h", "theorem thm (x : ℕ) : p"),
        ("theorem a : f \"--  :=\" = '(' := rfl", "theorem thm : f \"--  :=\" = '('"),
        ("theorem a : f (n := 2) = { x := 1 } := rfl", "theorem thm : f (n := 2) = { x := 1 }"),
        ("theorem a (h : p := by simp) : q := h", "theorem thm (h : p := by simp) : q"),
        ("theorem a : let x := 1; have y := 2; x < y := by simp", "theorem thm : let x := 1; have y := 2; x < y"),
        ("theorem a :\n    let x := f\n      1\n    x =\n    2 := by", "theorem thm : let x := f 1\n  x = 2"),
        ("theorem a :\n  let f : ℕ → ℕ\n    | _ => 1\n  p f := h", "theorem thm : let f : ℕ → ℕ | _ => 1\n  p f"),
        ("theorem long : p (by a\n                     b)", "theorem thm : p (by a\n                    b)"),
        ("theorem a : ∀ n, p n\n  | 0 => h\n  | n + 1 => by simp", "theorem thm : ∀ n, p n"),
        ("theorem a :\n  |x| = f fun y => y := h", "theorem thm : |x| = f fun y => y"),
        ("theorem a : match n with\n  | 0 => p\n  | _ => q := h", "theorem thm : match n with | 0 => p | _ => q"),
        ("theorem a (x : ℕ : x = x := by simp", "theorem thm (x : ℕ : x = x"),
        ("theorem a (x : ℕ : x = x := rfl", "theorem thm (x : ℕ : x = x"),
        ("theorem a x : ℕ) : x = x := rfl", "theorem thm x : ℕ) : x = x"),
        ("theorem a (x : ℕ) (h : f (n := x", "theorem thm (x : ℕ) (h : f (n := x"),
        ("The theorem is:\n```lean\ntheorem a : p\n```\nDone.", "theorem thm : p"),
        ("Here it is: theorem a (x : ℕ) : p x\n\nThis says it all.", "theorem thm (x : ℕ) : p x"),
        ("theorem a : p\n#check a", "theorem thm : p"),
    ],
)
def test_normal_form(text, normal):
    assert read_statement(text).text == normal
    assert read_statement(normal).text == normal


@pytest.mark.parametrize(
    "text",
    ["", "-- theorem a : p := by\n--  simp", "/- lemma a : p", "The theorem is true.", "class numbers are finite"],
)
def test_text_without_a_declaration(text):
    assert read_statement(text) is None


def test_what_stands_before_the_statement():
    text = (
        "import Mathlib\nopen Real -- for π\n\n/-- Twice. -/\ndef twice (n : ℕ) :=\n  2 * n\n\nopen Nat in\n"
        "/-- Doubles are\neven. -/\n@[simp]\nlemma even_twice : Even (twice n) := sorry"
    )
    statement = read_statement(text)
    assert (statement.declaration.name, statement.doc) == ("even_twice", "Doubles are\neven.")
    assert statement.text == "def twice (n : ℕ) := 2 * n\ntheorem thm : Even (twice n)"
    assert statement.file == (
        "open Real\ndef twice (n : ℕ) :=\n  2 * n\nopen Nat\ntheorem thm : Even (twice n) := by sorry"
    )
    assert read_statement("/-- Old. -/ def a := 1\ntheorem b : p").doc == ""


def test_comments():
    assert without_comments('a/- b /- c -/ -/d -- e\n"-- f" {x //-x < 0}') == 'a d \n"-- f" {x //-x < 0}'
    assert doc_text("/-- It is -7.-/\n") == doc_text(" It is -7.") == "It is -7."


@given(st.lists(st.sampled_from(["(", ")", "x", ":", ":=", "let", "by", "\n", "\n  ", "|", "=>", "-- c\n", "{"])))
def test_a_signature_is_the_start_of_what_follows_the_name(words):
    body = " ".join(words)
    signature = read_statement(f"theorem a {body}").declaration.signature
    assert "".join(without_comments(body).split()).startswith("".join(signature.split()))
