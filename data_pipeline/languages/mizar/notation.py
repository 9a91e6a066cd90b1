"""LaTeX for Mizar's variables, functors, brackets and relation signs."""

import re
from functools import lru_cache
from typing import NamedTuple

# How tightly a piece of a formula holds together. One that is looser than its place asks for gets parentheses.
LOOSE, OPERATION, SUM, PRODUCT, PREFIXED, SUPERSCRIPTED, SUBSCRIPTED, CLOSED = range(8)

_SLOT_LEVELS = {"#": LOOSE, "P": PRODUCT, "F": PREFIXED, "U": SUPERSCRIPTED, "B": SUBSCRIPTED, "C": CLOSED}
_SLOT = re.compile(r"<([#PFUBC])(\d)>")


class Math(NamedTuple):
    text: str
    level: int
    operator: str = ""
    """The LaTeX of its outermost infix operator."""

    def at_least(self, level: int) -> str:
        return self.text if self.level >= level else f"( {self.text} )"


class Pattern(NamedTuple):
    text: str
    """For `str.format`."""
    slots: tuple[tuple[int, int], ...]
    """For each field, its argument and the level that it asks for."""
    level: int


# A symbol, its numbers of arguments on the left and on the right, and its LaTeX. `<#1>` is the first argument as
# it is; with P it must hold together as a product does, with F as a prefixed term, U a superscripted one, B a
# subscripted one, and with C it must be closed.
_PATTERN_ROWS = {
    CLOSED: r"""
        NAT 00 \mathbb { N }  omega 00 \omega  INT 00 \mathbb { Z }  RAT 00 \mathbb { Q }  REAL 00 \mathbb { R }
        COMPLEX 00 \mathbb { C }  ExtREAL 00 \overline { \mathbb { R } }  PI 00 \pi  <i> 00 i  number_e 00 e
        {} 00 \emptyset  TRUE 00 \mathit { true }  FALSE 00 \mathit { false }  I[01] 00 \mathbb { I }
        BOOLEAN 00 \mathit { Boolean }  tau_bar 00 \overline { \tau }  1r 00 1  0c 00 0  sqrt 01 \sqrt { <#1> }
        abs 01 | <#1> |  card 01 \overline { \overline { <#1> } }  Cl 01 \overline { <#1> }
        *' 10 \overline { <#1> }  -root 11 \sqrt [ { <#1> } ] { <#2> }  -Root 11 \sqrt [ { <#1> } ] { <#2> }
        choose 11 { <#1> \choose <#2> }  LSeg 02 { \cal L } ( <#1> , <#2> )  L~ 01 \widetilde { \cal L } ( <#1> )
        dist 02 \rho ( <#1> , <#2> )  Re 01 \Re ( <#1> )  Im 01 \Im ( <#1> )
        angle 03 \measuredangle ( <#1> , <#2> , <#3> )  diff 02 <B1> ' ( <#2> )  .|. 11 ( <#1> | <#2> )
        . 11 <U1> ( <#2> )  . 12 <U1> ( <#2> , <#3> )  . 13 <U1> ( <#2> , <#3> , <#4> )
        .. 12 <U1> ( <#2> ) ( <#3> )  " 11 <B1> ^ { -1 } ( <#2> )  .: 11 <B1> ^ \circ ( <#2> )
        Seg 01 \{ 1 , \dots , <#1> \}  Det 01 \det ( <#1> )  Arg 01 \arg ( <#1> )  gcd 11 \gcd ( <#1> , <#2> )
        lcm 11 \mathop { \rm lcm } ( <#1> , <#2> )
        """,
    SUBSCRIPTED: r"""
        /. 11 <C1> _ { <#2> }  * 12 <C1> _ { <#2> , <#3> }  0. 01 0 _ { <#1> }  1. 01 1 _ { <#1> }
        1_ 01 { \bf 1 } _ { <#1> }  {} 01 \emptyset _ { <#1> }  [#] 01 \Omega _ { <#1> }
        id 01 \mathord { \rm id } _ { <#1> }  <*> 01 \varepsilon _ { <#1> }  Bottom 01 \bot _ { <#1> }
        Top 01 \top _ { <#1> }  (0). 01 { \bf 0 } _ { <#1> }  (1). 01 { \bf 1 } _ { <#1> }
        (Omega). 01 \Omega _ { <#1> }  Class 02 [ <#2> ] _ { <#1> }  IC 01 { \bf IC } _ { <#1> }
        x. 01 { \rm x } _ { <#1> }  F_Complex 00 \mathbb { C } _ { \rm F }  F_Real 00 \mathbb { R } _ { \rm F }
        REAL+ 00 \mathbb { R } _ { + }  RAT+ 00 \mathbb { Q } _ { + }  chi 02 \chi _ { <#1> , <#2> }
        SCM+FSA 00 { \bf SCM } _ { \rm FSA }  `| 11 { <B1> ' } _ { \restriction <#2> }
        /^ 11 <C1> _ { \downharpoonright <#2> }
        """,
    SUPERSCRIPTED: r"""
        |^ 11 <B1> ^ { <#2> }  to_power 11 <B1> ^ { <#2> }  #Z 11 <B1> ^ { <#2> }  #R 11 <B1> ^ { <#2> }
        #Q 11 <B1> ^ { <#2> }  ^2 10 <B1> ^ { 2 }  ^3 10 <B1> ^ { 3 }  " 10 <B1> ^ { -1 }  ` 10 <B1> ^ { \rm c }
        ~ 10 <B1> ^ \smallsmile  * 10 <B1> ^ \ast  @ 10 <B1> ^ { \rm T }  opp 10 <B1> ^ { \rm op }  # 10 <B1> ^ \#
        ^omega 10 <B1> ^ \omega  bool 01 2 ^ { <#1> }  Funcs 02 <B2> ^ { <#1> }  -tuples_on 11 <B2> ^ { <#1> }
        REAL 01 \mathbb { R } ^ { <#1> }  TOP-REAL 01 { \cal E } _ { \rm T } ^ { <#1> }
        Euclid 01 { \cal E } ^ { <#1> }  ! 10 <U1> !  / 11 \frac { <#1> } { <#2> }
        R^1 00 \mathbb { R } ^ { \bf 1 }  max+ 01 <B1> ^ { + }  max- 01 <B1> ^ { - }
        """,
    PREFIXED: r"""
        'not' 01 \neg <F1>  union 01 \bigcup <F1>  Union 01 \bigcup <F1>  meet 01 \bigcap <F1>  Sum 01 \sum <F1>
        Product 01 \prod <F1>  product 01 \prod <F1>  log 02 \log _ { <#1> } <U2>
        "\/" 02 \bigsqcup _ { <#2> } <F1>  "/\" 02 \mathop { \sqcap } _ { <#2> } <F1>  upper_bound 01 \sup <F1>
        lower_bound 01 \inf <F1>  lim_inf 01 \liminf <F1>  lim_sup 01 \limsup <F1>  uparrow 01 { \uparrow } <F1>
        downarrow 01 { \downarrow } <F1>  All 02 \forall _ { <#1> } <F2>  All 03 \forall _ { <#1> , <#2> } <F3>
        Ex 02 \exists _ { <#1> } <F2>  Ex 03 \exists _ { <#1> , <#2> } <F3>  exp_R 01 \exp <U1>  exp_R 00 \exp
        """,
    SUM: r"""
        - 01 - <P1>  +infty 00 + \infty  -infty 00 - \infty  integral 02 \int _ { <#2> } <U1> ( x ) d x
        integral 03 \int _ { <#2> } ^ { <#3> } <U1> ( x ) d x  Integral 02 \int <P2> \, d <U1>
        """,
}
_INFIX_ROWS = {
    SUM: r"+ +  - -  -' \mathbin { - ' }  +^ +  ++ \oplus",
    PRODUCT: r"* \cdot  (#) \cdot  *' \ast  *^ \cdot  (*) \circ  ast \ast  | { \restriction }",
    OPERATION: r"""
        \/ \cup  /\ \cap  \ \setminus  \+\ \triangle  "\/" \sqcup  "/\" \sqcap  '&' \wedge  'or' \vee  'xor' \oplus
        => \Rightarrow  'imp' \Rightarrow  <=> \Leftrightarrow  'eqv' \Leftrightarrow  ^ \mathbin { ^ \smallfrown }
        --> \longmapsto  .--> \mathbin { \dot \longmapsto }  |-> \mapsto  +* \mathbin { + \cdot }  mod \bmod
        div \div  ^\ \uparrow  /* \mathbin { _ \ast }  ";" ;  ';' ;  \; ;  := : =  .. \looparrowleft
        |` \upharpoonleft  (+) \oplus  ./. /  '/\' \Cap  || { \restriction }  '\/' \Cup  |_2 \mathbin { | ^ 2 }
        """,
}
_BRACKET_ROWS = r"""
    { \{  } \}  <* \langle  *> \rangle  |. |  .| |  ||. \|  .|| \|  |[ [  ]| ]  [. [  .] ]  ]. (  .[ )  |( (  )| )
    [' [  '] ]  <% \langle  %> \rangle  <^ \langle  ^> \rangle  <: \langle  :> \rangle  [\ \lfloor  /] \rfloor
    [/ \lceil  \] \rceil  [* [  *] ]  [| [ \! [  |] ] \! ]  [ \langle  ] \rangle
    """
_RELATION_ROWS = r"""
    = =  <> \neq  in \in  nin \notin  c= \subseteq  c< \subset  <= \leq  >= \geq  < <  > >  divides \mid
    // \parallel  '||' \parallel  _|_ \perp  |= \models  |- \vdash  [= \sqsubseteq  << \ll  >> \gg  == \equiv
    ~= \cong  are_equipotent \approx  tolerates \approx  <=' \leq  '<' \Subset  ==> \Longrightarrow
    <==> \Longleftrightarrow
    """


def _rows(text: str) -> list[list[str]]:
    """Two spaces or a line's end close a row."""
    return [row.split(" ", 1) for row in re.split(r"\s{2,}", text.strip())]


def _pattern(latex: str, level: int) -> Pattern:
    slots = tuple((int(number) - 1, _SLOT_LEVELS[letter]) for letter, number in _SLOT.findall(latex))
    return Pattern(_SLOT.sub("{}", latex.replace("{", "{{").replace("}", "}}")), slots, level)


PATTERNS = {
    (symbol, int(rest[0]), int(rest[1])): _pattern(rest[3:], level)
    for level, text in _PATTERN_ROWS.items()
    for symbol, rest in _rows(text)
}
INFIXES = {symbol: (latex, level) for level, text in _INFIX_ROWS.items() for symbol, latex in _rows(text)}
BRACKETS = {row[0]: row[1] for row in _rows(_BRACKET_ROWS)}
RELATION_SIGNS = {row[0]: row[1] for row in _rows(_RELATION_ROWS)}
NEGATED_SIGNS = {
    "=": r"\neq",
    r"\in": r"\notin",
    r"\mid": r"\nmid",
    r"\subseteq": r"\nsubseteq",
    r"\leq": r"\nleq",
}

_GREEK = frozenset(
    """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega
    Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega""".split()  # noqa: SIM905
)
_LATEX_OPERATORS = frozenset(
    "sin cos tan cot sec sinh cosh tanh coth arcsin arccos arctan ln exp lim sup inf min max dim deg ker".split()  # noqa: SIM905
)
_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "#%&_{}"},
    "$": r"\mathdollar",
    "\\": r"\backslash",
    "^": r"\wedge",
    "~": r"\sim",
    "*": r"\ast",
    "'": r"\prime",
    '"': r"\prime \prime",
    "`": r"\backprime",
}
_VARIABLE = re.compile(r"([A-Za-z]+?)([0-8]\d*?)?(9{0,3})")


def escaped(symbol: str) -> str:
    """Any symbol as the text of a formula."""
    pieces = re.findall(r"[A-Za-z][A-Za-z0-9]*|[0-9]+|.", symbol)
    return " ".join(
        rf"{{ \rm {piece} }}" if piece[0].isalpha() else _ESCAPES.get(piece, piece) for piece in pieces
    )


def _roman(symbol: str) -> str:
    pieces = re.findall(r"[A-Za-z0-9]+|.", symbol)
    return " ".join(r"\hbox { - }" if piece == "-" else _ESCAPES.get(piece, piece) for piece in pieces)


@lru_cache(maxsize=8192)
def operator(symbol: str, command: str = "mathop") -> str:
    if quoted := re.fullmatch(r"(['\"])(.+)\1", symbol):  # the quotes only keep it apart from a reserved word
        symbol = quoted[2]
    if symbol in _GREEK or symbol in _LATEX_OPERATORS:
        return f"\\{symbol}"
    text = rf"\rm {_roman(symbol)}" if re.search("[A-Za-z]", symbol) else escaped(symbol)
    return rf"\{command} {{ {text} }}"


def _letters(stem: str) -> str:
    return stem if len(stem) == 1 else f"\\{stem}" if stem in _GREEK else rf"\mathit {{ {_roman(stem)} }}"


@lru_cache(maxsize=16384)
def variable(name: str) -> Math:
    """`x1` gets a subscript, and `x9` a prime, for which the library writes the digit."""
    if name.startswith("$"):
        return Math(rf"\xi _ {{ {name[1:]} }}", SUBSCRIPTED)
    found = _VARIABLE.fullmatch(name)
    if not found:
        return Math(rf"\mathit {{ {_roman(name)} }}", CLOSED)
    stem, index, primes = found.groups()
    text = _letters(stem) + (f" _ {{ {index} }}" if index else "")
    if primes:
        return Math(text + " " + "'" * len(primes), SUPERSCRIPTED)
    return Math(text, SUBSCRIPTED if index else CLOSED)


@lru_cache(maxsize=1024)
def private_name(name: str) -> str:
    """Of a functor or predicate that a proof or a scheme defines for itself."""
    text = variable(name).text
    return rf"{{ \cal {text[0]} }}{text[1:]}" if text[0].isupper() else text
