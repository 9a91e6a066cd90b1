import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.languages.lean.commands import PROSE, split_commands

COMMANDS = [
    ("import", "import Mathlib.Data.Nat.Basic"),
    ("open", "open Nat hiding succ"),
    ("open", "open scoped BigOperators"),
    ("open", "open List (map filter)"),
    ("open", "open Nat renaming succ → next"),
    ("namespace", "namespace A.«b c»"),
    ("section", "noncomputable section"),
    ("section", "@[expose] public section Part"),
    ("end", "end A"),
    ("universe", "universe u v"),
    ("variable", "variable {α : Type u}\n    [inst : Inhabited α]"),
    ("set_option", "set_option autoImplicit true"),
    ("attribute", "attribute [local instance] foo"),
    ("deriving instance", "deriving instance Repr for P"),
    ("notation", 'local notation "⟪" x "⟫" => x + 1'),
    ("macro", 'macro "mine" : command => `(theorem x : True := trivial)'),
    ("#check", "#check (theorem_one : True)"),
    ("def", 'def s := "theorem no : False\nend" ++ r#"a "def x := 1"#'),
    ("def", "private noncomputable def «theorem x» (c := '(') := (f c).end"),
    ("def", "def f : Nat → Nat\n    | 0 => open Nat in succ 0\n\n    | _ => 1\n    termination_by n => n"),
    ("instance", "instance (priority := 5) : Add P := ⟨fun a _ => a⟩"),
    ("class inductive", "class inductive Q : Prop | a | b"),
    ("structure", "structure P where\n    private x : Nat\n    deriving Repr"),
    ("theorem", "@[simp, to_additive (attr := [a])] protected theorem a.{u} : p := rfl"),
    ("lemma", "lemma b : p := by\n    open Nat in\n    set_option pp.all true in simp"),
    ("example", "example (is js : List Nat) : is = js := sorry"),
]
GAPS = [" ", "\n", "\n\n", "\n  ", " -- theorem no : False\n", "\n/-- def no := /- end -/ 1 -/\n"]


def found(text):
    return [(command.keyword, command.code.strip()) for command in split_commands(text)]


@given(st.lists(st.tuples(st.sampled_from(COMMANDS), st.sampled_from(GAPS)), max_size=8))
def test_commands_are_found_wherever_they_start(parts):
    assert found("".join(code + gap for (_, code), gap in parts)) == [command for command, _ in parts]


def test_what_holds_for_one_command():
    commands = split_commands("def a := 1\nopen Nat in set_option x 1 in\n/-- Doc. -/ @[simp] theorem t : p")
    assert [(command.code, command.ends_with_in) for command in commands] == [
        ("def a := 1", False),
        ("open Nat", True),
        ("set_option x 1", True),
        ("@[simp] theorem t : p", False),
    ]
    assert (commands[-1].doc, commands[-1].modifiers) == ("/-- Doc. -/", "@[simp]")


@pytest.mark.parametrize(
    "prose",
    [
        "The theorem states: every group (even a finite one) is a monoid.",
        "In the\ntheorem above we use an\nopen interval, and in this\nsection the\nvariable n is real.",
        'Thus x = +/- 1, as "they say.',
        "**Explanation**\n- `n` is a number\n- the end",
        "For\nexample: take the number zero.",
        "Its\nclass number is one, as an\ninstance of a rule.",
        "这个 theorem 是正确的。",
        "Wait, no.",
        "1. First",
    ],
)
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_prose_is_no_command(prose, gap):
    prose = prose if gap == "\n\n" else prose.replace("For\n", "For an\n").replace("Its\n", "It is a\n")
    parts = [(PROSE, prose), ("def", "def a := f 1"), (PROSE, prose), ("theorem", "theorem t : p"), (PROSE, prose)]
    assert found(gap.join(text for _, text in parts)) == parts


@pytest.mark.parametrize(
    "code",
    [
        "theorem t (n : ℕ)\n(h : 0 < n) :\nEven n ∨\nOdd n := by\nomega",
        "theorem t (n : ℕ)\n\n(h : 0 < n)\n\n: Continuous f",
        "theorem t :\n\nI * I = -1",
        "theorem t :\nContinuous fun x => of x + 2.",
        "theorem t : p :=\nbegin\n  simp\nend",
        "theorem t (prefix : List α) (end : ℕ) : #s = 1",
        "def f : ℕ → ℕ\n\n| 0 => 1\n\n| _ => g\n\nwhere g := 2",
    ],
)
def test_code_need_not_be_indented(code):
    assert [text for _, text in found(code)] == [code]


def test_an_open_bracket_ends_with_its_command():
    assert [keyword for keyword, _ in found("def a := (1 +\ntheorem t (n : ℕ\ntheorem u : p")] == [
        "def",
        *["theorem"] * 2,
    ]


@given(st.lists(st.sampled_from([*(code[: len(code) // 2] for _, code in COMMANDS), *GAPS[:4], "`", '"', " in "])))
def test_nothing_is_lost(parts):
    text = "".join(parts)
    kept = [text[command.start : command.end] for command in split_commands(text)]
    assert "".join("".join(kept).split()) == "".join(text.split())
