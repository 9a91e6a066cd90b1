"""Random formulas, and the small theory of the paper's Example 5.1."""

from hypothesis import strategies as st

from data_pipeline.languages.tptp.formulas import BINARY, Apply, Connective, Quantified, Variable

NAMES = st.sampled_from(["X", "Y", "A0", "A1", "Long_name9"])
LOOKALIKES = ("17", "-3", "1/2", "2.5e3", "X", "$true", '"a text"', "=", "&", "!", "numeral 1")
"""Each means something else in quotes."""
SYMBOLS = st.sampled_from(
    ["f", "c", "fof", "b0", "p__2", "$sum", "'a b'", r"'it\'s'", "'(%).'", "'/*'", *map("'{}'".format, LOOKALIKES)]
)
OBJECTS = st.sampled_from(["0", "17", "-3", "1/2", "2.5e3", '"a text"', r'"\"). "']).map(Apply)


def _applied(arguments):
    return st.builds(Apply, SYMBOLS, st.lists(arguments, max_size=3).map(tuple))


def _compound(parts):
    return st.one_of(
        st.builds(Connective, st.just("~"), st.tuples(parts)),
        st.builds(Connective, st.sampled_from(BINARY), st.tuples(parts, parts)),
        st.builds(Connective, st.sampled_from("&|"), st.lists(parts, min_size=2, max_size=4).map(tuple)),
        st.builds(Quantified, st.sampled_from("!?"), st.lists(NAMES, min_size=1, max_size=3).map(tuple), parts),
    )


TERMS = st.recursive(NAMES.map(Variable) | OBJECTS, _applied, max_leaves=4)
FORMULAS = st.recursive(
    _applied(TERMS) | st.builds(Apply, st.just("="), st.tuples(TERMS, TERMS)), _compound, max_leaves=8
)

THEORY = """
fof(ap_type, axiom, ![A,B,F,X]: ((func(F,A,B) & elt(X,A)) => elt(ap(A,B,F,X),B))).
fof(nap, definition, ![C,D,F,X]: ((func(F,C,D) & elt(X,C)) => nap(F,X) = ap(C,D,F,X))).
fof(nelt, definition, ![A,B]: (nelt(B,A) <=> elt(B,A))).
fof(nfunc, definition, ![A,B,F]: (nfunc(F,A,B) <=> func(F,A,B))).
"""
EXAMPLE = "![A,X]: (nelt(X,A) => ?[F]: (nfunc(F,A,A) & nap(F,X) = X))"
ELABORATED = "![A,X]: (elt(X,A) => ?[F]: (func(F,A,A) & ap(A,A,F,X) = X))"
ILL_TYPED = "![A,B,X]: (nelt(X,B) => ?[F]: (nfunc(F,A,A) & nap(F,X) = X))"
