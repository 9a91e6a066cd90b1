"""The elaborator, on small theories."""

import pytest
from hypothesis import given

from data_pipeline.core.errors import InputError
from data_pipeline.languages.tptp.parsing import parse_formula, parse_statements
from data_pipeline.languages.tptp.prefix import to_prefix
from data_pipeline.soft_types.theory import Annotated, Theory
from evaluators.checkers.tptp import judge
from tests.support.data.formulas import ELABORATED, EXAMPLE, FORMULAS, ILL_TYPED, THEORY

NUMBERS = """
fof(one, axiom, nat(one)).
fof(nat_real, axiom, ![X]: (nat(X) => real(X))).
fof(real_sum, axiom, ![X,Y]: (real(X) => (real(Y) => real(plus(X,Y))))).
fof(nat_sum, axiom, ![X,Y]: ((nat(X) & nat(Y)) => nat(plus(X,Y)))).
fof(nplus, definition, ![X,Y]: ((real(X) & real(Y)) => nplus(X,Y) = plus(X,Y))).
fof(nsucc, definition, ![X]: (nat(X) => nsucc(X) = succ(X))).
"""
SPACES = """
fof(nopen, definition, ![T,S]: ((space(T) & subset(S,T)) => (nopen(S) <=> open(S,T)))).
fof(nclosed, definition, ![T,S]: ((space(T) & subset(S,T)) => (nnonopen(S) <=> ~open(S,T)))).
fof(npoint, definition, ![T,S]: ((space(T) & ~empty(T) & subset(S,T)) => npoint(S) = point(T,S))).
"""


def theory_of(text):
    return Theory(Annotated(*found[:3]) for found in parse_statements(text))


def verdict_of(theory, formula):
    return judge(parse_formula(formula), theory_of(theory))


def gives(theory, formula, expected):
    verdict = verdict_of(theory, formula)
    assert verdict.verdict == "ok", verdict.message
    return to_prefix(verdict.formula) == to_prefix(parse_formula(expected))


def test_example_5_1():
    assert verdict_of(THEORY, EXAMPLE).formula == parse_formula(ELABORATED)
    assert verdict_of(THEORY, EXAMPLE.replace("A,X", "X", 1)).formula == parse_formula(
        ELABORATED.replace("A,X", "X", 1)
    )
    assert verdict_of(THEORY, ILL_TYPED)[:2] == ("type_error", "nap(F,X): F lacks the type func(F,B,_)")


@pytest.mark.parametrize("form", ["{use} <= ({types})", "({types}) ~& {use}", "~({types}) ~| {use}"])
def test_the_rarer_connectives_assume_types_too(form):
    written = ("![A,B,F,X]: (" + form.format(types="func(F,A,B) & elt(X,A)", use="{} = X") + ")").format
    assert gives(THEORY, written("nap(F,X)"), written("ap(A,B,F,X)"))


def test_a_function_type_gives_the_hidden_arguments_of_the_term_around_it():
    given = "![A,B,C,F,G,X]: ((func(F,A,B) & func(G,B,C) & elt(X,A)) => {} = X)".format
    assert gives(THEORY, given("nap(G,nap(F,X))"), given("ap(B,C,G,ap(A,B,F,X))"))
    assert verdict_of(THEORY, given("nap(F,nap(F,X))")).verdict == "type_error"


def test_types_widen_and_never_narrow():
    deep = "nplus(" * 300 + "one" + ",one)" * 300
    assert gives(NUMBERS, f"nsucc({deep}) = one", f"succ({deep.replace('nplus', 'plus')}) = one")
    verdict = verdict_of(NUMBERS, "![X]: (real(X) => nsucc(nplus(X,one)) = X)")
    assert verdict[:2] == ("type_error", "nsucc(nplus(X,one)): plus(X,one) lacks the type nat(plus(X,one))")


@pytest.mark.parametrize(
    ("formula", "verdict"),
    [
        ("![X]: (nat(X) => nsucc(X) = X)", "ok"),
        ("?[X]: (nat(X) & nsucc(X) = X)", "ok"),
        ("![X]: (~nat(X) | nsucc(X) = X)", "ok"),
        ("![X]: ~(nat(X) & nsucc(X) = X)", "ok"),
        ("![X]: (nat(X) | nsucc(X) = X)", "type_error"),
        ("![X]: (~nat(X) => nsucc(X) = X)", "type_error"),
        ("![X]: ((nat(X) | real(X)) => nsucc(X) = X)", "type_error"),
        ("![X]: ((nat(X) => real(X)) & nsucc(X) = X)", "type_error"),
        ("![X]: (nsucc(X) = X => nat(X))", "type_error"),
        ("![X]: (nat(X) => ![X]: nsucc(X) = X)", "type_error"),
        ("(?[X]: nat(X)) & ?[X]: nsucc(X) = X", "type_error"),
    ],
)
def test_a_type_is_assumed_only_where_it_holds(formula, verdict):
    assert verdict_of(NUMBERS, formula).verdict == verdict


def test_a_hidden_argument_is_not_captured_by_a_variable_of_its_name():
    given = "![T,S]: ((space(T) & subset(S,T)) => ?[{}]: {})".format
    assert gives(SPACES, given("T", "(T = S & nopen(S))"), given("U", "(U = S & open(S,T))"))


def test_adjectives_wait_for_their_mode_and_antonyms_negate():
    given = "![T]: (space(T) => ?[S]: ({} & subset(S,T)))".format
    assert gives(SPACES, given("nopen(S)"), given("open(S,T)"))
    assert gives(SPACES, given("nnonopen(S)"), given("~open(S,T)"))


def test_a_guard_can_be_negative():
    given = "![T,S]: ((space(T) & {} & subset(S,T)) => {} = S)".format
    assert gives(SPACES, given("~empty(T)", "npoint(S)"), given("~empty(T)", "point(T,S)"))
    assert "lacks the type (~ empty(T))" in verdict_of(SPACES, given("empty(T)", "npoint(S)")).message


def test_the_latest_overload_that_fits_is_taken():
    theory = f"{NUMBERS} fof(later, definition, ![X,Y]: ((nat(X) & nat(Y)) => nplus(X,Y) = add(X,Y)))."
    given = "![X]: (real(X) => {} = {})".format
    assert gives(theory, given("nplus(one,one)", "nplus(X,one)"), given("add(one,one)", "plus(X,one)"))
    assert "the nearest of 2 overloads" in verdict_of(theory, "![X]: nplus(X,one) = X").message


def test_a_redefinition_has_the_types_of_its_original_and_equals_it():
    theory = f"""{THEORY}
        fof(same, axiom, ![A,B,F]: (func(F,A,B) => range_in(B,F) = range(F))).
        fof(range, axiom, ![F]: func(choice(F),range(F),range(F))).
        fof(set, axiom, ![F]: set(range(F))).
        fof(nsize, definition, ![S]: (set(S) => nsize(S) = size(S)))."""
    assert gives(theory, "![B,F]: nsize(range_in(B,F)) = B", "![B,F]: size(range_in(B,F)) = B")
    formula = "![B,F,X]: (elt(X,range_in(B,F)) => nap(choice(F),X) = X)"
    assert verdict_of(theory, formula).verdict == "ok"
    assert verdict_of(theory.replace("= range(F)", "= range(B)"), formula).verdict == "type_error"


def test_unknown_symbols_and_arities_are_named():
    assert verdict_of(THEORY, "nelt(zero,X)")[:2] == ("type_error", "zero: the theory has no zero")
    assert "as a predicate of 2 arguments, not as a predicate of 1 arg" in verdict_of(THEORY, "nelt(X)").message


@pytest.mark.parametrize(
    ("axioms", "verdict"),
    [
        (["![X]: (p(X,c) => q(X))", "![X]: (q(X) => p(X,c))"], "type_error"),
        (["![X,Y]: (p(X,Y) => p(X,f(Y)))", "![X]: (p(X,d) => nat(X))"], "timeout"),
        (["![X,Y]: (p(X,Y) => p(X,g(Y,Y)))", "![X]: (p(X,d) => nat(X))"], "timeout"),
        (["![X]: f(X) = g(X)", "![X]: g(X) = f(X)"], "type_error"),
        (["![X,Y]: (p(X,Y) <=> r(X,Y))", "![X,Y]: (r(X,Y) <=> p(X,Y))"], "type_error"),
        (["![X]: (nat(f(X)) => nat(X))"], "timeout"),
    ],
)
def test_it_ends_on_a_cyclic_theory(axioms, verdict):
    theory = NUMBERS + "".join(f"fof(a, axiom, {axiom})." for axiom in [*axioms, "p(c,c)"])
    assert verdict_of(theory, "![X]: (p(X,c) => nsucc(X) = X)").verdict == verdict


@pytest.mark.parametrize("meanings", [("b(X)", "a(X)"), ("b(b(X))", "a(a(X))")])
def test_it_ends_on_patterns_that_mean_each_other(meanings):
    theory = "fof(a, definition, ![X]: a(X) = {}). fof(b, definition, ![X]: b(X) = {}).".format(*meanings)
    assert verdict_of(theory, "![X]: a(X) = X").verdict == "timeout"


def test_hidden_arguments_that_double_at_each_level_are_stopped():
    theory = "fof(a, definition, ![X]: twice(X) = pair(X,X))."
    assert verdict_of(theory, f"![X]: X = {'twice(' * 200}X{')' * 200}").verdict == "timeout"


@given(FORMULAS, FORMULAS, FORMULAS)
def test_any_formula_under_any_axioms_gets_a_verdict(first, second, formula):
    theory = Theory(
        [Annotated("a", "axiom", first), Annotated("b", "axiom", second), Annotated("c", "lemma", formula)]
    )
    assert to_prefix(judge(formula, theory).formula) == to_prefix(formula)


def test_what_is_no_typing_formula_is_listed():
    theory = theory_of(
        f"{NUMBERS} fof(commutes, axiom, ![X,Y]: plus(X,Y) != Y). fof(either, axiom, p(one) | q(one))."
    )
    assert "either" in theory.unused
    assert not {"one", "nat_real", "real_sum", "nplus"} & {*theory.unused}


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("![X]: p(X)", "is not `GUARDS => PATTERN = TERM`"),
        ("![X]: (np(X) <=> ?[Y]: p(X,Y))", "has a quantifier"),
        ("![X,Y]: nf(X) = f(X,Y)", "do not settle every variable"),
    ],
)
def test_a_definition_that_is_no_pattern_is_refused(definition, message):
    with pytest.raises(InputError, match=f"the definition bad.*{message}"):
        theory_of(f"fof(bad, definition, {definition}).")


def test_a_quoted_number_has_its_own_types_and_not_a_numbers():
    theory = f"{NUMBERS} fof(quoted, axiom, nat('1')). fof(integers, axiom, ![X]: ($is_int(X) => real(X)))."
    assert gives(theory, "nsucc('1') = nplus(1,1)", "succ('1') = plus(1,1)")
    assert [verdict_of(theory, text).verdict for text in ("nsucc(1) = 1", "nplus('2',1) = 1")] == 2 * [
        "type_error"
    ]
