"""Verdicts, from real Lean."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.errors import InputError
from data_pipeline.storage import Location
from data_pipeline.tables import Column, read_table
from evaluators.checkers.headers import read_header
from evaluators.checkers.lean import MAX_STATEMENT_CHARACTERS, LeanChecker, require_lean
from evaluators.checkers.settings import LeanSettings
from evaluators.cleaning import clean_lean
from tests.support.definitions import DEFINITIONS

SIGNATURE = "theorem t (n : Nat) : n + 0 = n"
BRACKET = re.compile(r"[][(){}⟨⟩⦃⦄⌊⌋⌈⌉⟦⟧⟪⟫]")


@pytest.fixture(scope="module")
def parser():
    with LeanChecker(LeanSettings()) as checker:
        yield checker


@pytest.fixture(scope="module")
def typer():
    with LeanChecker(LeanSettings(level="typecheck")) as checker:
        yield checker


def outcome(checker, statement, header=""):
    (result,) = checker.check([statement], [header])
    return result.verdict, result.level


def without_a_bracket(statement):
    comments = [found.span() for found in re.finditer(r'/-.*?-/|--[^\n]*|"[^"]*"', statement, re.DOTALL)]
    places = [found.start() for found in BRACKET.finditer(statement)]
    return [statement[:at] + statement[at + 1 :] for at in places if not any(a <= at < b for a, b in comments)]


@pytest.mark.parametrize(
    "statement",
    [
        *(SIGNATURE + end for end in ("", " :=", " := by\n", " := sorry", " := by sorry", " := by\r\n  rfl\r\n")),
        SIGNATURE + " := by\n  open Nat in nlinarith [sq_nonneg ‖n‖, ⊤] <;> exact ?_ -- run_tac :)",
        "lemma t (n : Nat) : n = n",
        "example : 1 = 1",
        "noncomputable def t (α : Type) [Inhabited α] : Inhabited (List α) :=",
        "/-- Say #eval (or not -/\n@[simp]theorem t{n : Nat} :n = n := by sorry",
        "import Lean\nset_option maxHeartbeats 0\nopen List\nopen Nat in\ntheorem t : succ 0 = length [1]",
        "theorem Nat.add_comm (a b : Nat) : succ a + b = b + succ a",
        "theorem t.{u} (α : Sort u) (a : α) (n : Nat := 3) (h : 0 < n := by omega) : let b := a; b = a := rfl",
        "theorem t (a : List Nat) (h : 0 < a.length) : a[0] = if ∀ x ∈ a, x > 0 then 1 else 2",
        "theorem t : (⟨0, by omega⟩ : Fin 2) = ⟨1, by simp only [Nat.lt_add_one]⟩",
        "theorem t : ∀ n : Nat, n = n\n| 0 => rfl\n| _ => rfl",
        'theorem t : "#eval (".length = 7',
    ],
)
def test_statements_are_taken_as_files_have_them(parser, typer, statement):
    assert outcome(parser, statement) == ("ok", "parse")
    assert outcome(typer, statement) == ("ok", "typecheck")


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_a_definition_elaborates_as_it_is_written_and_in_its_normal_form(parser, typer, definition):
    for text in (definition, clean_lean(definition).statement):
        assert outcome(parser, text) == ("ok", "parse")
        assert outcome(typer, text) == ("ok", "typecheck")


@pytest.mark.parametrize(
    "statement",
    [
        *("", " \n", "-- theorem t : True", "/- theorem t : True -/", "/-- A comment -/", "/- theorem t : True"),
        *("Every prime is odd.", "theorem t", "theorem t : := by", "theorem t : 1 + = 2"),
        *("def t : Prop", "def t (n : Nat) : Nat → Type := by sorry", "def t := sorry", "structure P where"),
        *("def t : Nat := 1 + sorry", "def t : Nat := 1 )", "def t : Nat := 1 +"),
        *("theorem t : sorry", "theorem t : (by sorry : Nat) = 1", "theorem t : sorryAx Prop false"),
        "theorem t (x : Int) : x| = 1",
        "theorem t : (λ x, x) 1 = 1",
        "theorem t : 1 = 1 := begin refl end",
        "theorem t : 1 = 1 := by simp [a",
        "theorem t : \x00\ud800",
        pytest.param("theorem t : " + "(" * 101 + "True" + ")" * 101, id="deep"),
        pytest.param(SIGNATURE + " " * MAX_STATEMENT_CHARACTERS, id="long"),
    ],
)
def test_syntax_errors(parser, typer, statement):
    assert outcome(parser, statement) == ("syntax_error", "parse")
    assert outcome(typer, statement) == ("syntax_error", "typecheck")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("theorem\xa0t : True", "1:7: expected token, not U+00A0 NO-BREAK SPACE"),
        ("theorem t (α : Type) :\n  ∀ x : α, \u200bx = x", "2:11: expected token, not U+200B ZERO WIDTH SPACE"),
        ("theorem t (n : Nat : n = 1", "1:19: expected ')'"),
    ],
)
def test_a_character_that_cannot_be_seen_is_named(parser, statement, message):
    assert parser.check([statement])[0].message == message


@pytest.mark.parametrize(
    "statement",
    [
        'theorem t (n : Nat) : n = "a"',
        "theorem t : n + 0 = n",
        "set_option autoImplicit true in theorem t (a : Nat) : a = n",
        "theorem t (x : ℝ) : x + y = x",
        'theorem t (x : ℝ) (n : Nat) : n = "a"',
        "theorem t : frobnicate 1 = 1",
        "theorem t : Nat",
        "theorem t : the sum is even",
        *("def t : Prop := banana split", "example : Prop := banana split", "abbrev T := banana"),
        *('def t : Nat := "a"', 'def t : Nat := by exact "a"', "def t (n : Nat) : Nat := sorry"),
        "def t : Nat → Nat\n  | 0 => 1",
        "def t (n : Nat) : Nat := t (n + 1)",
        "def t : Nat := g where g := banana",
        "instance : Add Bool where\n  add := banana",
        "structure P where\n  x : banana",
        "class C (α : Type) extends Banana α",
        "inductive T | leaf | node (l : banana)",
        "theorem t : _ = _",
        "theorem t : (⟨2, by omega⟩ : Fin 2) = 0",
    ],
)
def test_type_errors_parse(parser, typer, statement):
    assert outcome(parser, statement) == ("ok", "parse")
    assert outcome(typer, statement) == ("type_error", "typecheck")


@pytest.mark.parametrize(
    "template",
    [
        "#eval WRITE",
        "run_cmd WRITE",
        "theorem t : True := trivial\n#eval WRITE",
        "theorem t : True := trivial #eval WRITE",
        "theorem t : True\n#eval WRITE",
        "theorem t : True := by run_tac WRITE",
        "theorem t : (by run_tac (do WRITE); exact True)",
        "theorem t (h : True := by run_tac WRITE) : True",
        "theorem t : by_elab do WRITE; return Lean.mkConst ``True",
        "theorem t : (unsafe unsafeIO (WRITE)).isOk",
        "theorem t : (eval% 1 + 1) = 2",
        'theorem t : (include_str "FILE") = ""',
        "theorem t : 1 = 1 := by native_decide",
        "theorem t : (⟨0, by decide +native⟩ : Fin 2) = 0",
        "theorem t : (⟨0, by simp (config := { zeta := true })⟩ : Fin 2) = 0",
        "theorem t : (⟨0, by exact?⟩ : Fin 2) = 0",
        "theorem t : Lean.ofReduceBool true true rfl = rfl",
        "open Lean renaming «reduceBool» → r in theorem t : r true",
        "theorem t : set_option maxRecDepth 9 in True",
        'set_option trace.profiler.output "FILE" in theorem t : True',
        "theorem t : (dbg_trace 1; True)",
        "theorem t : (let rec f := 1; f = 1)",
        "theorem t : `(1) = `(1)",
        "theorem t : Id.run (do return True)",
        "@[init] def t : Nat := 1",
        "@[simp, macro a] def t : Nat := 1",
        'macro "m" : term => `(1)\ntheorem t : m = 1',
        'notation "m" => 1\ntheorem t : m = 1',
        "theorem a : True := trivial\ntheorem b : True := trivial",
        "lemma a : True\nlemma b : True",
        "def a := 1\ntheorem b : a = 1",
        "def a : IO Unit := WRITE",
        "def a : Nat := by run_tac WRITE",
        "def a : Nat := Id.run do return 1",
        "def a : Nat := b where @[init] b := 1",
        "def a : Nat := 1\n#eval WRITE",
        "unsafe def a : Nat := 1",
        "structure P where\n  x : Nat := by_elab do WRITE; return Lean.mkNatLit 1",
        "structure P where\n  @[init] x : Nat",
    ],
)
def test_what_could_run_code_is_refused(parser, typer, tmp_path, template):
    statement = template.replace("WRITE", 'IO.FS.writeFile "FILE" "x"').replace("FILE", str(tmp_path / "written"))
    assert outcome(parser, statement) == ("refused", "parse")
    assert outcome(typer, statement) == ("refused", "typecheck")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("theorem t (x : Int) : |x| ≥ 0", "notation"),
        ("theorem t (f : Nat → Nat) : f^[2] 0 = 0", "notation"),
        ("theorem t {G : Type*} [Group G] : ∑ k in Finset.range 3, k ≡ 3 ! [MOD 2]", "notation"),
        ("theorem t (x : ℝ) : (2 * x)⁻¹ ≤ Real.sqrt x", "ℝ, Real.sqrt"),
        ("def t (x : ℝ) : ℝ := Real.sqrt x", "ℝ, Real.sqrt"),
        ("theorem t (n : Nat) : 0 < n.factorial", "Nat.factorial"),
        ("open Complex in theorem t (z : ℂ) : z * I = z", "Complex"),
        ("import Mathlib\ntheorem t : bernoulli 1 = 1", "imports Mathlib"),
    ],
)
def test_a_missing_mathlib_is_not_the_statements_error(parser, typer, statement, reason):
    (result,) = typer.check([statement])
    assert (result.verdict, result.level, result.environment) == ("unchecked", "parse", parser.environment)
    assert reason in result.message
    assert parser.environment == f"{typer.environment}, with Mathlib's common notation"


def test_each_row_has_its_own_opens_and_nothing_else_of_its_header(typer, tmp_path):
    write = f'#eval IO.FS.writeFile "{tmp_path}/written" "x"'
    header = f"import Std\n{write}\nset_option autoImplicit true\nopen Nowhere Nat {write}\ndef helper := 1"
    statement = "theorem t : succ 0 = 1"
    results = typer.check([statement] * 3, [header, "", "/- \nopen Nat\n-/"])
    assert [result.verdict for result in results] == ["ok", "type_error", "type_error"]
    assert outcome(typer, "theorem t : succ n = 1", header) == ("type_error", "typecheck")
    assert outcome(typer, "theorem t : helper = 1", header) == ("unchecked", "parse")
    assert not list(tmp_path.iterdir())


def test_a_statement_leaves_nothing_to_the_next(typer):
    statements = ["open Nat\ntheorem first : succ 1 = 2", "theorem t : succ 1 = 2", "theorem t : first = first"]
    assert [result.verdict for result in typer.check(statements)] == ["ok", "type_error", "type_error"]


def test_a_header_that_imports_a_missing_library(parser, typer):
    results = typer.check([SIGNATURE, *["theorem t : bernoulli 1 = 1"] * 2], [*["import Mathlib"] * 2, ""])
    assert [result.verdict for result in results] == ["ok", "unchecked", "type_error"]
    with pytest.raises(InputError, match=r"^eval\.lean: .*imports Mathlib"):
        require_lean(typer.settings, "eval.lean", ["import Mathlib"])
    assert require_lean(parser.settings, "eval.lean", ["import Mathlib"]) == parser.environment


def test_reading_a_header():
    header = read_header(
        "import A.B -- import C\r\n/- a /- b -/\nimport D -/\nopen X\n  Y\nopen_locale z\n"
        "noncomputable def f (x : T) := 1\nvariable {G : Type} [Group G] (a b : G)\nuniverse u v"
    )
    assert (header.imports, header.opens) == (("A.B",), ("open X\n  Y",))
    assert header.declared == {"f", "G", "a", "b", "u", "v"}


FORMS = (
    *("(A + B)", "(A : ℝ)", "f (A) [B]", "⟨A, B⟩", "⌊A⌋₊", "⌈A⌉", "‖(A)‖", "|(A)|", "{x | A = B}", "{A, B}"),
    *("(∑ i in A, B)", "(∀ ⦃x : A⦄ [B], x)", "(f (x := A))", "(A ≡ 1 [MOD B])", "f^[A] (B)", "(∫ x in (A)..1, B)"),
)
TERMS = st.recursive(
    st.sampled_from(["x", "2", "π", "x⁻¹"]),
    lambda parts: st.builds(
        lambda form, a, b: re.sub("[AB]", lambda found: a if found[0] == "A" else b, form),
        st.sampled_from(FORMS),
        parts,
        parts,
    ),
    max_leaves=4,
)


@given(TERMS, TERMS, st.sampled_from(["", " := by", " := by simp [f (x)]"]))
def test_a_statement_parses_with_all_its_brackets_and_never_with_fewer(parser, left, right, end):
    statement = f"theorem t (h : {left} = 1) : {right} = 2{end}"
    assert outcome(parser, statement) == ("ok", "parse")
    assert {result.verdict for result in parser.check(without_a_bracket(statement))} == {"syntax_error"}


def accepted(parser, file, column, least):
    rows = read_table(Location.of(file), {"text": Column(column, "")})
    statements = [cells["text"] for _, cells in rows]
    good = [
        text for text, result in zip(statements, parser.check(statements), strict=True) if result.verdict == "ok"
    ]
    assert len(good) >= least * len(statements) > 0
    return good


def accepted_without_a_bracket(parser, statements):
    broken = [text for statement in statements for text in without_a_bracket(statement)]
    assert len(broken) > len(statements)
    return [text for text, result in zip(broken, parser.check(broken), strict=True) if result.verdict == "ok"]


def test_minif2f_parses_and_never_with_a_bracket_removed(parser, corpora):
    statements = accepted(parser, corpora / "lean/minif2f.jsonl", "formal_statement", 0.97)
    assert accepted_without_a_bracket(parser, statements) == []


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("name", "column", "least"),
    [
        ("proofnet.jsonl", "formal_statement", 0.97),
        ("proofnet-verified.jsonl", "formal_stmt", 0.97),
        ("lean_workbook_sample.jsonl", "formal_statement", 0.97),
        ("connf_benchmark.jsonl.gz", "formal_stmt", 0.97),
        ("forml4_basic_test.json.gz", "formal", 0.97),
        ("forml4_random_test.json.gz", "formal", 0.97),
        ("formalmath-lite.jsonl.gz", "formal_statement", 0.9),
        ("mathlib_docstrings.jsonl.gz", "formal_statement", 0.97),
    ],
)
def test_other_corpora_parse_and_never_with_a_bracket_removed(parser, corpora, name, column, least):
    statements = accepted(parser, corpora / "lean" / name, column, least)
    assert accepted_without_a_bracket(parser, statements[:: 1 + len(statements) // 1000]) == []
