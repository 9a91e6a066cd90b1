"""The Mizar tokenizer, splitter, parser and LaTeX writer, on a small vocabulary of their own."""

import pickle
import random
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.languages.mizar import syntax
from data_pipeline.languages.mizar.expressions import MAX_DEPTH, MAX_TOKENS
from data_pipeline.languages.mizar.grammar import parse_statement
from data_pipeline.languages.mizar.latex import to_latex
from data_pipeline.languages.mizar.statements import statements, theorems
from data_pipeline.languages.mizar.tokens import RESERVED_WORDS, MizarSyntaxError, Symbol, Vocabularies

SYMBOLS = r"""
    Rc= R<= R< R_|_ Rdivides Rare_isomorphic Ris_continuous_on O+,32 O-,32 O* O/ O.,100 O\/,32 O/\ O^2,254 O"
    Odom Osqrt O1_ Oast O'not',82 OEx OAll ONAT O{},128 Osin OFuncs O-->,16 O`1,255 OPartial_Sums Othe_arity_of
    O\+\,30 O%,200 K<* L*> K|. L.| K[' L'] K[: L:] MElement MSubset MFunction MNat Mtype MMatrix MVertex
    MTopSpace GRelStr Ucarrier UInternalRel Vempty Vfinite Vreflexive Vcomplete V-element VNoetherian
    Vco-well_founded Vwith_suprema Vopen
    """
VOCABULARIES = Vocabularies(
    "#HIDDEN\nG0 K0 L0 M0 O0 R2 U0 V1 \nR<>\nRin\nVstrict\n#EXTRA\nOseq 80\nRdestroys destroy\n#BASIC\n"
    + "\n".join(line.replace(",", " ") for line in SYMBOLS.split())
)
LEXICON = VOCABULARIES.whole()
EVERY_TOKEN = sorted({*RESERVED_WORDS, *LEXICON.symbols, "x", "y1", "X9", "P", "0", "12"})


def tokenize(text, lexicon=LEXICON):
    return [token for line in lexicon.lines(text) for token in line]


def parse(text):
    return parse_statement(tokenize(text), LEXICON)


def latex(text):
    return to_latex(tokenize(text), LEXICON)


def split(text):
    return [" ".join(statement.tokens) for statement in statements(f"begin {text}", LEXICON)]


def is_balanced(sentence):
    """Braces and dollars nest, as TeX needs them to."""
    opened = []
    for token in sentence.split(" "):
        if token == "{" or (token == "$" and opened[-1:] != ["$"]):
            opened.append(token)
        elif token in ("}", "$"):
            if not opened or opened.pop() != {"}": "{", "$": "$"}[token]:
                return False
        elif not token or re.search(r"(?<!\\)[{}$%#&]", token) or (token in ("_", "^") and "$" not in opened):
            return False
    return not opened


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("A c= B\\/C", "A c= B \\/ C"),
        ("b+c=d", "b + c= d"),
        ("abc=d", "abc = d"),
        ("domain dom f", "domain dom f"),
        ("x^2+1 :: x ? y\n-2", "x ^2 + 1 - 2"),
        ("1_G a_|_b ['a,b']", "1_ G a _|_ b [' a , b ']"),
        ("by XBOOLE_0:def 3,NAT_1:2", "by XBOOLE_0 : def 3 , NAT_1 : 2"),
        ("x_1 x'", "x_1 x'"),
        ("RelStr(#X,R#).=$1&...", "RelStr (# X , R #) .= $1 & ..."),
        ("x;:$N Zermelo's theorem?", "x ;"),
    ],
)
def test_the_longest_token_wins(text, tokens):
    assert tokenize(text) == tokens.split()


def test_an_article_has_its_own_vocabularies_and_the_hidden_one():
    article = "environ :: vocabularies BASIC;\n vocabularies\n EXTRA; notations BASIC;\nbegin"
    lexicon = pickle.loads(pickle.dumps(VOCABULARIES)).of_article(article)
    kinds = [lexicon.kind(token) for token in ("seq", "in", "dom", "for", "7", "07")]
    assert kinds == ["O", "R", "identifier", "reserved", "numeral", "identifier"]
    assert tokenize("c=d", lexicon) == ["c", "=", "d"]
    assert VOCABULARIES.symbols["EXTRA"] == [Symbol("O", "seq", 80), Symbol("R", "destroys", 64, "destroy")]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (tokenize, "x = y;\n  a+?b", "line 2, column 5: expected a word, a numeral or a symbol"),
        (tokenize, "x = \u0663", "line 1, column 5: expected a word"),
        (Vocabularies, "Ox", "line 1, column 1: expected `#`"),
        (Vocabularies, "#A\nOx 256", "line 2, column 4: expected a priority from 0 to 255"),
        (Vocabularies, "#A\nZx", "line 2, column 1: expected a letter"),
        (VOCABULARIES.of_article, "environ\n vocabularies EXTRO;", "line 2, column 15: .* Did you mean EXTRA"),
        (lambda text: list(statements(text, LEXICON)), "environ", "line 1, column 8: expected `begin`"),
        (split, "x = y;\nx =", "line 2, column 4: expected the `;` of the statement on line 2"),
        (lambda text: list(theorems(text, LEXICON)), "begin\ntheorem x = x;", "line 2, .* expected a comment"),
        (lambda text: list(theorems(text, LEXICON)), "begin\nreserve x;", "line 2, .* expected `for`"),
        (parse, "for x being set x = x", "column 17: expected `holds`, found `x`"),
        (parse, "x = ( y", "column 9: expected `\\)`, found the end"),
        (parse, "x = y ; x", "column 9: expected the end of the statement"),
        (parse, "x implies y", "column 3: expected a predicate or `is`"),
        (parse, "x = x implies y = y implies x = y", "expected the end of the statement, found `implies`"),
    ],
)
def test_an_error_says_where_and_what_was_expected(read, text, message):
    with pytest.raises(MizarSyntaxError, match=message) as caught:
        read(text)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@given(st.lists(st.tuples(st.sampled_from(EVERY_TOKEN), st.sampled_from([" ", "\t", "\r\n", " :: ? \n"]))))
def test_tokens_with_space_between_them_come_back(pairs):
    assert tokenize("".join(token + gap for token, gap in pairs)) == [token for token, _ in pairs]


@given(st.lists(st.sampled_from(["x", "c", "=", "1", "_", "'", "+", "-", ".", "(", "dom", "in", " ", "<", "*"])))
def test_tokenizing_loses_no_character_and_is_stable(pieces):
    tokens = tokenize("".join(pieces))
    assert "".join(tokens) == "".join(pieces).replace(" ", "")
    assert tokenize(" ".join(tokens)) == tokens


@pytest.mark.parametrize("unit", ["a", "a_", "1_", "-", "'", "x:", "theorem ", "then ", "\n"])
def test_a_long_hostile_text_takes_linear_time(unit):
    started = time.process_time()
    assert split(unit * 100_000 + "; x = x;")[-1] == "x = x ;"
    assert time.process_time() - started < 3


ARTICLE = """environ vocabularies BASIC;
begin :: Sets
definition let T be RelStr;
  attr T is Noetherian means :Def1: the InternalRel of T is co-well_founded;
  correctness by XBOOLE_0:3;
end;
canceled 2;
theorem Th1:
  for x holds x in { y where y is Nat : y in X }
proof
  let x such that A1: x in X and A2: x <> 0;
A3: now
    per cases by A1;
    suppose B: x = 1; hence thesis from Ind(A1,A2); end;
  end;
  then A4: x = 1 by A1 .= y by XBOOLE_0:def 3 .= 2;
  thus A5: now end;
  hereby end;
  hence thesis;
end;
"""


def test_an_article_splits_into_statements_without_labels_or_justifications():
    assert [(line, " ".join(tokens)) for line, tokens, _ in statements(ARTICLE, LEXICON)] == [
        (3, "let T be RelStr ;"),
        (4, "attr T is Noetherian means the InternalRel of T is co-well_founded ;"),
        (9, "for x holds x in { y where y is Nat : y in X } ;"),
        (11, "let x such that x in X and x <> 0 ;"),
        (13, "per cases ;"),
        (14, "suppose x = 1 ;"),
        (14, "hence thesis ;"),
        (16, "then x = 1 .= y .= 2 ;"),
        (19, "hence thesis ;"),
    ]


ABSTRACT = """begin
reserve X, Y for set, f for Function of X, Y, x for Element of X;
theorem :: DEMO:1
  x in dom f;
theorem :: DEMO:2
  canceled;
registration cluster empty for set; end;
reserve Y for finite set;
theorem :: DEMO:3 :: a remark
  (for x being Nat holds x in Y) & for f being Nat holds f = f;
theorem :: DEMO:4
  (ex Y being Nat st Y = Y) & for Y holds { X where X is Nat : X in Y } = Y;
theorem :: DEMO:5
  X X;
"""


def test_a_theorem_has_just_the_reservations_that_it_needs():
    found = {theorem.number: theorem for theorem in theorems(ABSTRACT, LEXICON)}
    assert found[1][:3] == ("DEMO", 1, ["x", "in", "dom", "f", ";"])
    assert {number: " ".join(theorem.reservations) for number, theorem in found.items()} == {
        1: "reserve X for set ; reserve x for Element of X ; "
        "reserve Y for set ; reserve f for Function of X , Y ;",
        3: "reserve Y for finite set ;",
        4: "reserve Y for finite set ;",
        5: "reserve X for set ;",
    }


def test_reservations_in_a_circle_end():
    text = "begin reserve a for Element of b, b for Element of a;\ntheorem :: A:1\na = a;"
    [theorem] = theorems(text, LEXICON)
    assert " ".join(theorem.reservations) == "reserve b for Element of a ; reserve a for Element of b ;"


@pytest.mark.parametrize(
    ("text", "bracketed"),
    [
        ("a + b * c - d = 0", "(a + (b * c)) - d = 0"),
        ("- a * b ^2 = dom f . x \\/ X", "- (a * (b ^2)) = (dom (f . x)) \\/ X"),
        ('f " . x = f " X', '(f ") . x = f " (X)'),
        ("sin . x = sin x + NAT * {}", "(sin) . x = (sin (x)) + ((NAT) * ({}))"),
        ("Funcs (X, Y) . x = y", "(Funcs (X, Y)) . x = y"),
        ("0 qua Nat + 1 = the carrier of X \\/ Y", "(0 qua Nat) + 1 = the carrier of (X \\/ Y)"),
        ("not P[] & P[x] or P[y] implies thesis", "(((not P[]) & P[x]) or P[y]) implies thesis"),
        ("P[] & ex x st P[x] or P[y]", "P[] & (ex x st (P[x] or P[y]))"),
        ("x is not empty & I does not destroy a", "(not x is empty) & (not I destroys a)"),
        ("let f be Function of X, Y, a, b be Nat", "let f be (Function of X, Y), a, b be Nat"),
        ("let A be Subset of X, a, b be Nat, n", "let A be (Subset of X), a, b be (Nat), n"),
        ("let M be Matrix of n, K, a, b be Nat", "let M be (Matrix of n, K), a, b be Nat"),
        ("func f -> set equals 1 if x in X, 2 if y in X", "func f -> set equals 1 if (x in X), 2 if (y in X)"),
    ],
)
def test_grouping(text, bracketed):
    def without_places(sentence):
        return re.sub(r"slice\(.*?\)", "", repr(sentence))

    assert without_places(parse(text)) == without_places(parse(bracketed))


def _variable(name):
    return name, syntax.Variable(name)


def _larger_terms(terms):
    def infix(symbol, left, right):
        return f"( {left[0]} {symbol} {right[0]} )", syntax.Application(symbol, (left[1],), (right[1],))

    return st.one_of(
        st.builds(infix, st.sampled_from(["+", "-", "*", "/", ".", "\\/", "-->", "%"]), terms, terms),
        terms.map(lambda term: (f"( dom {term[0]} )", syntax.Application("dom", (), (term[1],)))),
        terms.map(lambda term: (f"( {term[0]} ^2 )", syntax.Application("^2", (term[1],), ()))),
        terms.map(lambda term: (f"<* {term[0]} *>", syntax.Bracketed("<*", "*>", (term[1],)))),
        terms.map(lambda term: (f"( the carrier of {term[0]} )", syntax.Selection("carrier", term[1]))),
    )


def _larger_formulas(formulas):
    def connection(connective, left, right):
        return f"( {left[0]} {connective} {right[0]} )", syntax.Connection(connective, (left[1], right[1]))

    def quantified(words, body):
        tree = syntax.Quantified(words[0], (syntax.Segment(("x",), None),), None, body[1])
        return f"( {words[0]} x {words[1]} {body[0]} )", tree

    return st.one_of(
        st.builds(connection, st.sampled_from(["&", "or", "implies", "iff"]), formulas, formulas),
        st.builds(quantified, st.sampled_from([("for", "holds"), ("ex", "st")]), formulas),
        formulas.map(lambda formula: (f"not {formula[0]}", syntax.Negation(formula[1]))),
    )


def _relation(symbol, left, right):
    return f"{left[0]} {symbol} {right[0]}", syntax.Relation(symbol, (left[1],), (right[1],))


TERMS = st.recursive(st.sampled_from(["x", "y1", "X9", "phi"]).map(_variable), _larger_terms, max_leaves=5)
RELATIONS = st.builds(_relation, st.sampled_from(["=", "<=", "in", "is_continuous_on"]), TERMS, TERMS)
FORMULAS = st.recursive(RELATIONS, _larger_formulas, max_leaves=4)


@given(FORMULAS)
def test_a_printed_tree_parses_back_and_is_written(formula):
    text, tree = formula
    assert parse(text) == syntax.Sentence("", syntax.Claim(tree, ()))
    assert is_balanced(latex(text))


@given(
    st.lists(
        st.tuples(FORMULAS, st.sampled_from(["", "A1:"]), st.sampled_from(["", "by A,B_1:2", "proof end"])),
        max_size=3,
    )
)
def test_labels_and_justifications_change_no_statement(steps):
    text = "\n".join(f"then {label} {formula[0]} {justification};" for formula, label, justification in steps)
    assert split(text) == [f"then {formula[0]} ;" for formula, _, _ in steps]


TABLE_2 = {
    "cluster reflexive -> complete for 1 -element RelStr ;": (
        "One can verify that every 1-element relational structure which is reflexive is also complete ."
    ),
    "let T be RelStr ;": "Let $ T $ be a relational structure .",
    "mode type of T is Element of T ;": "{ A type of $ T $ } is an element of $ T $ .",
    "attr T is Noetherian means : Def1 : the InternalRel of T is co-well_founded ;": (
        "We say that { $ T $ is Noetherian } if and only if ( Def . 1 ) the internal relation of $ T $ is "
        "reversely well founded ."
    ),
    "a ast ( b ast t ) <= b ast t ;": r"$ a \ast ( b \ast t ) \leq b \ast t $ .",
    # The paper's tool sets more braces in this one.
    "'not' Ex ( Ex ( a , A , G ) , B , G ) = All ( 'not' Ex ( a , B , G ) , A , G ) ;": (
        r"$ \neg \exists _ { \exists _ { a , A } G , B } G = \forall _ { \neg \exists _ { a , B } G , A } G $ ."
    ),
}
SENTENCES = {
    "then (x1 + y9) / 2 = sqrt |.x.| ^2 .= f.(x`1);": (
        r"Then $ \frac { x _ { 1 } + y ' } { 2 } = \sqrt { | x | ^ { 2 } } = f ( x _ { \bf 1 } ) $ ."
    ),
    "assume that 1 <= i & i < n and not x in dom f;": (
        r"Assume that $ 1 \leq i < n $ and $ x \notin \mathop { \rm dom } f $ ."
    ),
    "for A, B being open Subset of T st A is finite & A is non empty ex v being Vertex of G st v in A /\\ B;": (
        r"For all open subsets $ A $ , $ B $ of $ T $ such that $ A $ is finite and not empty , there exists a "
        r"vertex $ v $ of $ G $ such that $ v \in A \cap B $ ."
    ),
    "consider L being non empty with_suprema RelStr such that not L, M are_isomorphic;": (
        "Consider a non-empty relational structure $ L $ with suprema such "
        "that $ L $ and $ M $ are not isomorphic ."
    ),
    "(P[1] implies P[2]) implies not ex x st I does not destroy x;": (
        r"If ( if $ { \cal P } [ 1 ] $ , then $ { \cal P } [ 2 ] $ ) , then "
        r"there is no $ x $ such that $ I $ does "
        "not destroy $ x $ ."
    ),
    "set Y = { n where n is Nat : n divides 6 }, v = the Vertex of G, H;": (
        r"Set $ Y = \{ n \hbox { , where $ n $ is a natural number } : n \mid 6 "
        r"\} $ and $ v = $ the chosen vertex of "
        "$ G $ and $ H $ ."
    ),
    "reconsider u, v as Vertex of G;": "Regard $ u $ and $ v $ as vertices of $ G $ .",
    "reserve X for TopSpace, f, g for Function of X, X;": (
        "From now on $ X $ denotes a topological space and $ f $ , $ g $ denote functions from $ X $ into $ X $ ."
    ),
    "defpred P[Nat] means $1 in the_arity_of o;": (
        r"For a natural number $ \xi _ { 1 } $ , let $ { \cal P } [ \xi _ { 1 } "
        r"] $ mean that $ \xi _ { 1 } \in $ the "
        "arity of $ o $ ."
    ),
    "func x % y -> Nat equals x if x < y otherwise 0;": (
        r"The functor { $ x \mathbin { \% } y $ } yielding a natural number is "
        r"defined by the term $ x $ if $ x < y $ "
        "; $ 0 $ otherwise ."
    ),
    "cluster [: X, Y :] -> finite;": r"One can verify that $ X \times Y $ is finite .",
    "cluster non empty for set;": "One can verify that there exists a set which is not empty .",
    "antonym y < x for x <= y;": r"We introduce { $ y < x $ } as an antonym of $ x \leq y $ .",
    "reduce x \\/ {} to x;": r"Observe that $ x \cup \emptyset $ reduces to $ x $ .",
    "struct RelStr (# carrier -> set #);": "We consider { relational structures } , where the carrier is a set .",
    "scheme S { X() -> set, P[set] } : P[X()] provided P[0];": (
        r"The scheme $ S $ deals with a set $ { \cal X } $ and a predicate $ { "
        r"\cal P } $ of a set and states that "
        r"$ { \cal P } [ { \cal X } ] $ , provided that $ { \cal P } [ 0 ] $ ."
    ),
    "hence thesis;": "Hence the thesis follows .",
}


@pytest.mark.parametrize(("text", "sentence"), (TABLE_2 | SENTENCES).items())
def test_sentences(text, sentence):
    assert latex(text) == sentence


def test_different_statements_can_read_the_same():
    assert latex("not x = y") == latex("(x) <> y qua Nat")
    assert latex("x is non empty") == latex("not x is empty")


NESTINGS = {
    "parentheses": lambda n: "x = " + "( " * n + "x" + " )" * n,
    "negations": lambda n: "not " * n + "x = x",
    "quantifiers": lambda n: "ex x st " * n + "x = x",
    "conjunctions": lambda n: "( x = x & " * n + "x = x" + " )" * n,
    "prefixes": lambda n: "x = " + "dom " * n + "x",
    "sums": lambda n: "x = " + "x + " * n + "x",
    "calls": lambda n: "x = " + "F ( " * n + "x" + " )" * n,
    "choices": lambda n: "x = " + "the Element of " * n + "x",
    "adjectives": lambda n: "x = " + "the " * n + "x" + " -element set" * n,
    "types": lambda n: "let x be " + "( finite " * n + "set" + " )" * n,
    "sets": lambda n: "x = " + "{ x : x in " * n + "x" + " }" * n,
}


@pytest.mark.parametrize("nested", NESTINGS.values(), ids=NESTINGS)
def test_nesting_is_written_up_to_the_limit_and_refused_past_it(nested):
    outcomes = []
    for depth in [*range(1, MAX_DEPTH + 2), 600]:
        try:
            outcomes.append(is_balanced(latex(nested(depth))))
        except MizarSyntaxError as error:
            outcomes.append(error.reason)
    written = outcomes.count(True)
    assert written >= MAX_DEPTH // 4
    assert outcomes[written:] == ["too deep"] * (len(outcomes) - written)
    assert outcomes[-1] == "too deep"


def test_length_has_a_limit():
    tokens = ["take", *["x", ","] * (MAX_TOKENS // 2 - 1), "x"]
    assert to_latex(tokens, LEXICON).count("x") == MAX_TOKENS // 2
    with pytest.raises(MizarSyntaxError) as refusal:
        to_latex([*tokens, ";"], LEXICON)
    assert pickle.loads(pickle.dumps(refusal.value)).reason == "too long"


def test_fuzzed_statements_are_written_or_refused():
    rng = random.Random(0)
    seeds = [tokenize(text) for text in TABLE_2 | SENTENCES]
    outcomes = set()
    for _ in range(15_000):
        tokens = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(tokens) + 1)
            source = rng.choice([EVERY_TOKEN, rng.choice(seeds), ["", "?", "end of the statement"]])
            tokens[at : at + rng.choice([0, 1, 1, 2, 50])] = rng.choices(source, k=rng.randint(0, 2))
        try:
            assert is_balanced(to_latex(tokens, LEXICON)), tokens
            outcomes.add("written")
        except MizarSyntaxError as error:
            outcomes.add(error.reason)
    assert outcomes == {"written", "syntax error"}


def test_fuzzed_articles_are_split_or_refused():
    rng = random.Random(0)
    outcomes = set()
    for _ in range(1000):
        pieces = re.split("( )", rng.choice([ARTICLE, ABSTRACT]))
        for _ in range(3):
            pieces[rng.randrange(len(pieces))] = rng.choice([*EVERY_TOKEN, "\n", "\x00", "::", ""])
        text = "".join(pieces)
        try:
            found = [*statements(text, LEXICON), *theorems(text, LEXICON)]
            assert all(each.tokens.index(";") == len(each.tokens) - 1 > 0 for each in found)
            outcomes.add("split")
        except MizarSyntaxError as error:
            outcomes.add("refused" if 1 <= error.line <= text.count("\n") + 1 else f"outside the text: {error}")
    assert outcomes == {"split", "refused"}
