"""FOF, THF and prefix notation."""

import contextlib
import random
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.core.storage import Location
from data_pipeline.languages.tptp.formulas import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    Apply,
    Malformed,
    depth,
    free_variables,
    room_to_recurse,
)
from data_pipeline.languages.tptp.parsing import parse_formula, parse_statement, parse_statements, split_statements
from data_pipeline.languages.tptp.prefix import looks_like_prefix, parse_prefix, to_prefix
from data_pipeline.languages.tptp.printing import as_name, fof_statement, to_fof, to_thf
from data_pipeline.readers.tables import read_text
from evaluators.checkers.formula_rows import as_file
from tests.support.data.formulas import FORMULAS, LOOKALIKES

# The formula of Table 6 in Wang et al. (2020).
PREFIX = (
    "c! b0 c=>__2 c&__2 cnl6_algstr_0__1 b0 c~__1 cnv2_struct_0__1 b0 c! b1 c=>__2 cnm4_vectsp_1__2 b1 b0 c<=>__2 "
    "cnv1_o_ring_1__1 b1 c? b2 c&__2 cnm4_vectsp_1__2 b2 b0 cnr1_hidden__2 b1 cnk1_o_ring_1__1 b2"
)
FOF = (
    "fof(a1,elaborate,(! [A0] : ((nl6_algstr_0(A0) & (~ nv2_struct_0(A0))) => (! [A1] : (nm4_vectsp_1(A1,A0) => "
    "(nv1_o_ring_1(A1) <=> (? [A2] : (nm4_vectsp_1(A2,A0) & nr1_hidden(A1,nk1_o_ring_1(A2))))))))))."
)
THF = (
    "thf(a1,elaborate, (! [A:$i]:(((nl6_algstr_0 @ A) & ~ ((nv2_struct_0 @ A))) => (! [B:$i] : "
    "((nm4_vectsp_1 @ B @ A) => ((nv1_o_ring_1 @ B) <=> (? [C:$i] : ((nm4_vectsp_1 @ C @ A) & "
    "(nr1_hidden @ B @ (nk1_o_ring_1 @ C))))))))))."
)


def test_the_rows_of_table_6_convert_into_each_other():
    assert to_prefix(parse_formula(FOF)) == to_prefix(parse_formula(THF)) == PREFIX
    assert fof_statement("a1", "elaborate", parse_prefix(PREFIX)).replace(" ", "") == FOF.replace(" ", "")
    renamed = to_thf(parse_prefix(PREFIX)).replace("A0", "A").replace("A1", "B").replace("A2", "C")
    assert parse_formula(renamed) == parse_formula(THF)


@given(FORMULAS)
def test_fof_and_thf_parse_back_to_the_same_tree(formula):
    assert parse_formula(to_fof(formula)) == parse_formula(to_thf(formula)) == formula
    file = f"fof(a, axiom, {to_fof(formula)}). thf(b, axiom,\n{to_thf(formula)})."
    assert [found.formula for found in parse_statements(file)] == [formula, formula]


@given(FORMULAS)
def test_prefix_notation_loses_only_the_names_of_variables(formula):
    text = to_prefix(formula)
    again = parse_prefix(text)
    assert looks_like_prefix(text)
    assert not looks_like_prefix(to_fof(formula))
    assert (to_prefix(again), depth(again)) == (text, depth(formula))
    assert len(free_variables(again)) == len(free_variables(formula))


@given(st.sampled_from([*LOOKALIKES, "cat"]) | st.text("aZ019$_+-/.e", min_size=1, max_size=4))
def test_quotes_are_dropped_only_round_a_lower_word(word):
    quoted, is_plain = parse_formula(f"p('{word}')"), bool(re.fullmatch(r"[a-z]\w*", word))
    assert quoted.arguments == (Apply(word if is_plain else f"'{word}'"),)
    assert parse_prefix(f"cp__1 c'{word}'__0") == parse_prefix(to_prefix(quoted)) == quoted
    with contextlib.suppress(Malformed):
        bare = parse_formula(f"p({word})")
        assert [printer(bare) == printer(quoted) for printer in (to_fof, to_thf, to_prefix)] == [is_plain] * 3


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cvc5"), reason="cvc5 is not installed")
@pytest.mark.parametrize(("notation", "printer"), [("fof", to_fof), ("thf", to_thf)])
@pytest.mark.parametrize("word", ["1", "-1/2", "2.5", "cat"])
def test_a_prover_agrees_on_which_symbols_are_one(tmp_path, notation, printer, word):
    rows = [{"id": "a", "role": "axiom", "formula": printer(parse_formula(f"p('{word}') & ~p({word})"))}]
    (file := tmp_path / "problem.p").write_text("\n".join(as_file(rows, notation)))
    done = subprocess.run(["cvc5", "--lang=tptp", file], capture_output=True, text=True, timeout=60)
    assert f"status {'Unsatisfiable' if word == 'cat' else 'Satisfiable'}" in done.stdout
    assert [printer(found.formula) for found in parse_statements(file.read_text())] == [rows[0]["formula"]]


def test_prefix_numbers_tell_a_shadowed_variable_from_a_free_one():
    formula = parse_formula("![X]: (p(X,Y) & ?[X]: p(X,Y) & q(X))")
    assert to_prefix(formula) == "c! b1 c&__3 cp__2 b1 b0 c? b2 cp__2 b2 b0 cq__1 b1"


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1))
def test_any_name_comes_back(name):
    assert [found.name for found in parse_statements(f"fof({as_name(name)}, axiom, p).")] == [name]


@pytest.mark.parametrize("printer", [to_fof, to_thf, to_prefix])
def test_damaged_text_is_a_formula_or_a_placed_error(printer):
    rng, parse = random.Random(0), parse_prefix if printer is to_prefix else parse_formula
    pieces = [*"()[],.:!?~&|=@'\"\\%$ \n\0é", "/*", "=>", "fof(", "b0", "c!", "__", "9" * 5000, "$i", "X"]
    whole, accepted = printer(parse_formula(FOF)), 0
    for _ in range(2000):
        text = whole
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", *pieces]) + text[at + rng.choice([0, 1, 1, 9, 99]) :]
        assert len(list(parse_statements(f"fof(a,axiom,{text}).\nthf(b,axiom,{text})."))) >= 1
        with contextlib.suppress(Malformed):
            formula = parse(text)
            accepted += 1
            assert parse_formula(to_fof(formula)) == formula
    assert 0 < accepted < 1000


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_formula, "p(X,\n  )", r"line 2, column 3: expected a term, found '\)'"),
        (parse_formula, "p & q | r", "column 7: expected brackets round the &"),
        (parse_formula, "![x]: p", "column 3: expected a variable"),
        (parse_formula, "X", "expected '=' or '!=' after a term"),
        (parse_formula, "p /* q", "column 3: .* a comment with no end"),
        (parse_formula, "thf(a,axiom, ![P:$o]: P).", r"column 18: expected \$i"),
        (parse_formula, "fof(a,axiom, p @ c).", "column 16: expected a connective"),
        (parse_formula, "", "line 1, column 1: expected a formula, found the end"),
        (parse_prefix, "c&__2 cp__0", "column 12: expected a formula, found the end"),
        (parse_prefix, "cp__0 cp__0", "column 7: expected the end"),
        (parse_prefix, "c! cp__0", "column 4: expected a variable"),
        (parse_prefix, "cp__1 c~__1 cq__0", "column 7: expected a term"),
    ],
)
def test_an_error_says_where_and_what_was_expected(parse, text, message):
    with pytest.raises(Malformed, match=message):
        parse(text)


def test_an_error_spoils_only_its_own_statement():
    text = """% fof(no, axiom, p).
C fof(a, axiom, p, file('x.p', [a])).
fof(b, axiom, p(
+ fof('c d', axiom, 'q).'). fof(e, axiom, 'open).
include('more.ax').
thf(t, type, p: $i > $o).
cnf(f, axiom, p).
fof(g, axiom, /* ). */ p).
"""
    found = [(row.name, row.line, isinstance(row.formula, Malformed)) for row in parse_statements(text)]
    assert [(name, line) for name, line, failed in found if not failed] == [("a", 2), ("c d", 4), ("g", 8)]
    assert [line for _, line, failed in found if failed] == [3, 4, 5, 7]


@pytest.mark.parametrize(
    ("parse", "nested"),
    [
        (parse_formula, lambda n: "~" * (n - 1) + "p"),
        (parse_formula, lambda n: "f(" * (n - 1) + "c" + ")" * (n - 1)),
        (parse_formula, lambda n: "(f @ " * (n - 1) + "c" + ")" * (n - 1)),
        (parse_formula, lambda n: "![X]:" * (n - 1) + "p"),
        (parse_formula, lambda n: "(p => " * (n - 1) + "p" + ")" * (n - 1)),
        (parse_prefix, lambda n: "c~__1 " * (n - 1) + "cp__0"),
        (parse_prefix, lambda n: "cf__1 " * (n - 1) + "b0"),
    ],
)
def test_nesting_is_taken_up_to_the_limit_and_refused_past_it(parse, nested):
    formula = parse(nested(MAX_DEPTH))
    with room_to_recurse():
        assert parse_formula(to_fof(formula)) == parse_formula(to_thf(formula)) == formula
    assert depth(parse_prefix(to_prefix(formula))) == MAX_DEPTH
    for levels in (MAX_DEPTH + 1, 50_000):
        with pytest.raises(Malformed, match="nested more than 400"):
            parse(nested(levels))


def test_a_comment_with_no_end_spoils_one_statement_and_deepmaths_goal_is_a_conjecture():
    text = (
        "fof(a, axiom, p /* oops ).\nC fof(b, axiom, p).\n"
        + "fof(c, axiom, p /* again).\n" * 20_000
        + "- fof(d, axiom, p)."
    )
    found = list(parse_statements(text))
    assert len(found) == 20_003
    assert [row[:2] for row in found if not isinstance(row.formula, Malformed)] == [
        ("b", "conjecture"),
        ("d", "axiom"),
    ]


def test_a_long_chain_is_not_deep_and_a_huge_text_is_refused():
    assert depth(parse_formula(" & ".join(["p"] * 20_000))) == 2
    for parse in (parse_formula, parse_prefix):
        with pytest.raises(Malformed, match="characters long"):
            parse("p" * (MAX_CHARACTERS + 1))


@pytest.fixture(scope="module")
def library_statements(corpora):
    found = list(split_statements(read_text(Location.of(corpora / "mizar/mizar40_formulas.p.gz"))))
    assert len(found) == 77_212
    return found


@pytest.fixture(scope="module")
def library_sample(library_statements):
    return [parse_statement(*found).formula for found in library_statements[::20]]


@pytest.mark.slow
def test_a_sample_of_the_library_comes_back(library_sample):
    check_round_trips(library_sample)


@pytest.mark.acceptance
def test_the_whole_library_comes_back(library_statements):
    check_round_trips(parse_statement(*found).formula for found in library_statements)


def check_round_trips(formulas):
    for formula in formulas:
        assert not isinstance(formula, Malformed)
        with room_to_recurse():
            assert parse_formula(to_fof(formula)) == parse_formula(to_thf(formula)) == formula
        assert to_prefix(parse_prefix(text := to_prefix(formula))) == text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("notation", "printer", "command"),
    [
        ("fof", to_fof, ["eprover", "--prune", "--free-numbers"]),
        ("thf", to_thf, ["cvc5", "--lang=tptp", "--parse-only"]),
    ],
)
def test_provers_read_what_is_printed(library_sample, tmp_path, notation, printer, command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    sample = library_sample[::2]
    rows = [{"id": f"row {n}", "role": "axiom", "formula": printer(formula)} for n, formula in enumerate(sample)]

    def read(text):
        (file := tmp_path / "sample.p").write_text(text)
        return subprocess.run([*command, file], capture_output=True, text=True, timeout=600)

    text = "\n".join(as_file(rows, notation))
    assert (done := read(text)).returncode == 0, done.stdout[-500:] + done.stderr[-500:]
    assert read(f"{text[:-2]}.").returncode != 0  # so it did read to the end
