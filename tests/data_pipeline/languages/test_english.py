import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.languages.english.statement import parse_english
from data_pipeline.languages.lean.statement import parse_lean
from data_pipeline.languages.trees import LABELS, MAX_CHARACTERS
from tests.data_pipeline.languages.test_lean_trees import check_tree


def labels(text):
    return [LABELS[node.label] for node in parse_english(text).nodes]


def shape(text):
    """The expressions of a text that is one formula."""
    tree, children = parse_english(text), {}
    for index, node in enumerate(tree.nodes[:-4]):
        below = children.get(index)
        shown = f"{LABELS[node.label]}({' '.join(below)})" if below else text[node.start : node.end]
        children.setdefault(node.parent, []).append(shown)
    assert LABELS[tree.nodes[-4].label] in ("formula", "code")
    return " ".join(children[len(tree.nodes) - 4])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"$a + 2b^2 + c \le \frac12$", "le(add(a multiply(2 power(b 2)) c) divide(1 2))"),
        (r"\(a - b + c\)", "add(subtract(a b) c)"),
        (r"$$\sum_{i=1}^n x_i + 1.$$", "add(sum(eq(i 1) n subscript(x i)) 1)"),
        (r"\[\left|\sqrt{x+1}\right|<f(x, y)\]", "lt(abs(root(add(x 1))) apply(f tuple(x y)))"),
        (r"$||a| - |b|| \in [0, 1)$", "member(abs(subtract(abs(a) abs(b))) interval(0 1))"),
        (r"$\{x \mid x > 0\}$", "set_builder(x gt(x 0))"),
        (r"$a \equiv b \pmod n$", "congruent(a b modulo(n))"),
        (r"\begin{align*} a &= b \\ c &= \sin x \end{align*}", r"list(eq(a b) eq(c apply(\sin x)))"),
        ("`f : α → β × γ`", "ascription(f map(α times(β γ)))"),
        ("`f(x) ≤ 1`", "le(apply(f group(x)) 1)"),
    ],
)
def test_formulas(text, expected):
    assert shape(text) == expected


def test_both_languages_give_an_operator_one_label_and_precedence():
    def operators(tree):
        return [(n.label, n.precedence, n.associativity) for n in tree.nodes if n.precedence]

    lean = operators(parse_lean("theorem t : a * b ^ 2 + c ≤ d ∧ x ∈ s"))
    assert operators(parse_english(r"$a \cdot b^2 + c \leq d \land x \in s$")) == lean
    assert len(lean) == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Let $x$ be real. Let $n$ be odd. Suppose that $x > 1$. Prove that $x^n > 1$.",
            [("b", "Let", ()), ("b", "Let", ()), ("h", "Suppose", (0,)), ("c", "Prove", (0, 1, 2))],
        ),
        ("Show that $x^2 > 0$, where $x > 0$.", [("c", "Show", (1,)), ("h", "where", ())]),
        ("Prove that if `p` is prime then `1 < p`.", [("h", "Prove", ()), ("c", "then", (0,))]),
        ("For all $a$, $b$ and $c$, $a < b + c$.", [("b", "For", ()), ("c", "$a", (0,))]),
        ("A set is open if and only if it is, e.g. here.", [("c", "A", ())]),
        ("There is a $y$ such that $y > 0$.", [("c", "There", ())]),
        (
            "Ann has $k$ hens.\nHow many legs? Show $k = 2$.",
            [("h", "Ann", ()), ("c", "How", (0,)), ("c", "Show", (0,))],
        ),
    ],
)
def test_clauses(text, expected):
    assert [(p.role[0], text[p.start : p.end].split()[0], p.needs) for p in parse_english(text).parts] == expected


@pytest.mark.parametrize("formula", ["a + (b", "a +", "{" * 900 + "a" + "}" * 900, "a" + "!" * 900], ids=len)
def test_an_unreadable_formula_is_flat_by_itself(formula):
    text = f"If ${formula}$ then $a = b$."
    assert not parse_english(text).flat
    assert labels(text).count("flat") == labels(text).count("eq") == 1


@pytest.mark.parametrize("text", ["", " ", "$a + ($", "?!", "word " * MAX_CHARACTERS], ids=len)
def test_text_with_nothing_readable_is_flat(text):
    assert parse_english(text).flat
    check_tree(parse_english(text), text)


WORDS = r"if then let where show , . $ $$ ` \( \) { } ( ) | ^ _ 12 x y + = \frac \sum \left| \right| \\ & \text{a}"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=14), st.sampled_from(["", " "]), st.text(max_size=9))
def test_any_text_gets_a_sound_tree(words, space, noise):
    for text in (space.join(words), f"So ${space.join(words)}$ {noise}", f"`{noise}`"):
        check_tree(parse_english(text), text)
