"""A precedence parser for LaTeX formulas. Labels and levels are those of the like operators in Lean."""

import re
from typing import NamedTuple

from data_pipeline.languages.lean.tokens import INFIX, MAX_LEVEL, QUANTIFIERS, Operator
from data_pipeline.languages.trees import LEFT, RIGHT, Branch, Unreadable

MAX_DEPTH = 32


class _Token(NamedTuple):
    text: str
    start: int
    end: int


_TOKEN = re.compile(
    r"""(?P<skip>\s+|~|\\[,;:!\s]|\\(?:[bB]igg?[lrm]?|displaystyle|textstyle|(?:no)?limits|nonumber|rm|bf|not)\b
        |\\(?:label|tag|[hv]space)\{[^{}]*\}|\\(?:left|right)(?=\s*[^\sa-zA-Z|.]))
    |\\(?:left|right)\s*[|.]|\\begin\{(?:array|tabular)\}\s*\{[^{}]*\}
    |\\(?:begin|end|text[a-z]*|mbox|mathrm|operatorname\*?)\s*\{[^{}]*\}|\\mathbb\s*(?:\{[NZQRC]\}|[NZQRC])
    |\\[a-zA-Z]+|\\.|[0-9]+(?:\.[0-9]+)?|\.\.\.|[<>:!]=|.""",
    re.VERBOSE | re.DOTALL,
)
# The first of each run stands for the others.
_SYNONYMS = r"""
    ≤ \le \leq \leqslant \leqq <= ; ≥ \ge \geq \geqslant \geqq >= ; ≠ \ne \neq ; < \lt ; > \gt ; = := ;
    ∈ \in ; ∉ \notin ; ⊆ \subseteq \subset ; ⊂ \subsetneq ; ⊇ \supseteq \supset ; ∣ \mid \nmid ; ≡ \equiv ;
    ≈ \approx \sim \simeq \cong ;
    ≪ \ll \gg \perp \parallel \triangleleft \lhd \unlhd \trianglelefteq \prec \succ ;
    → \to \rightarrow \longrightarrow \mapsto ; ↔ \iff \Leftrightarrow \Longleftrightarrow \leftrightarrow ;
    ⇒ \implies \Rightarrow \Longrightarrow ; ∧ \land \wedge ; ∨ \lor \vee ; ¬ \neg \lnot ; ∪ \cup ; ∩ \cap ;
    \ \setminus \backslash ; ∘ \circ ; + \pm \mp \oplus ; - − ;
    * \cdot \times \ast \star \otimes \bullet × · ; / \div ÷ ; % \bmod ; : \colon ; ∑ \sum ; ∏ \prod ;
    ∫ \int \iint \oint ; ⋃ \bigcup ; ⋂ \bigcap ; ⨆ \sup ; ⨅ \inf ; ∀ \forall ; ∃ \exists ;
    \frac \dfrac \tfrac \cfrac ; \binom \dbinom \tbinom ;
    … \dots \ldots \cdots \vdots \ddots \dotsb \dotsc ... ; ‖ \| \Vert ; | \vert ; \left| \lvert \lVert ;
    \right| \rvert \rVert ; \pmod \mod ; \{ \lbrace ; \} \rbrace ; \quad \qquad ; \sqrt √
"""
_SPELLINGS = {word: run.split()[0] for run in _SYNONYMS.split(";") for word in run.split()}
_INFIX = {
    **{sign: INFIX[sign] for sign in "≤≥≠<>=∈∉⊆⊂⊇∣≡≈≪↔∧∨∪∩\\∘+-*/%"},
    "→": Operator("map", 25, RIGHT),
    "⇒": Operator("implies", 25, RIGHT),
    ":": Operator("ascription", 10, LEFT),
    "\\choose": Operator("binomial", 10, LEFT),
    "\\over": Operator("divide", 10, LEFT),
}
_BIG_OPERATORS = {**{sign: QUANTIFIERS[sign] for sign in "∑∏∫⋃⋂⨆⨅"}, "\\lim": Operator("limit", 60)}
_PREFIX = {
    "-": Operator("negate", 70),
    "+": Operator("prefix", 70),
    "¬": Operator("not", 40),
    "∀": Operator("forall", 1),
    "∃": Operator("exists", 1),
}
_SCRIPTS = {
    "^": INFIX["^"],
    "_": Operator("subscript", MAX_LEVEL),
    "!": Operator("factorial", MAX_LEVEL),
    "'": Operator("postfix", MAX_LEVEL),
}
_BRACKETS = {
    "(": ("group", (")", "]")),
    "[": ("bracket", ("]", ")")),
    "{": ("group", ("}",)),
    "\\{": ("set", ("\\}", "\\right.")),
    "\\left.": ("group", ("\\}", "\\right|")),
    "\\left|": ("abs", ("\\right|",)),
    "|": ("abs", ("|",)),
    "‖": ("norm", ("‖",)),
    "\\lfloor": ("floor", ("\\rfloor",)),
    "\\lceil": ("ceil", ("\\rceil",)),
    "\\langle": ("inner", ("\\rangle",)),
    "\\begin": ("list", ("\\end",)),
}
_CLOSERS = {closer for _, closers in _BRACKETS.values() for closer in closers} - {"|", "‖"}
_SEPARATORS = {",", ";", ".", "?", "&", "\\\\", "\\quad", "\\hline"}
_TWO_ARGUMENTS = {"\\frac": "divide", "\\binom": "binomial"}
_FUNCTION = re.compile(
    r"\\(?:(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|lg|exp|det|dim|deg|ker|gcd|max|min|arg)"
)
_DECORATION = re.compile(
    r"\\(?:math[a-z]+|text[a-z]*|overline|underline|bar|hat|vec|(?:wide)?tilde|boxed|boldsymbol)"
)
_GREEK_NAMES = r"""
    \alpha \beta \gamma \delta \epsilon \varepsilon \zeta \eta \theta \kappa \lambda \mu \nu \xi \rho \sigma \tau
    \phi \varphi \chi \psi \omega \Gamma \Delta \Lambda \Phi \Omega
"""
_GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεεζηθκλμνξρστφφχψωΓΔΛΦΩ", strict=True))


def _tokens(text: str, start: int, end: int) -> list[_Token]:
    tokens: list[_Token] = []
    for match in _TOKEN.finditer(text, start, end):
        if match["skip"]:
            continue
        word = match[0].partition("{")[0] if match[0].startswith(("\\begin{", "\\end{")) else match[0]
        word = _SPELLINGS.get(word) or _GREEK.get(word, word)
        if word == "%" and tokens and tokens[-1].text == "(":
            word = "\\pmod"
        # Marks of alignment beside an operator part nothing.
        while word in _INFIX and tokens and tokens[-1].text in ("&", "\\\\"):
            tokens.pop()
        if word != "&" or not tokens or tokens[-1].text not in _INFIX:
            tokens.append(_Token(word, *match.span()))
    return tokens


def _is_prose(word: str) -> bool:
    return word.startswith(("\\text", "\\mbox")) and " " in word.partition("{")[2]


class _Parser:
    def __init__(self, tokens: list[_Token]) -> None:
        self.waiting = [_Token("", 0, 0), *reversed(tokens)]
        self.end = self.depth = 0
        self.closers: tuple[str, ...] = ("",)

    @property
    def next(self) -> str:
        return self.waiting[-1].text

    def take(self) -> _Token:
        if not self.next:
            raise Unreadable
        self.end = self.waiting[-1].end
        return self.waiting.pop()

    def sequence(self, closers: tuple[str, ...]) -> list[Branch]:
        """The expressions before one of the closers."""
        outer, self.closers = self.closers, closers
        items: list[Branch] = []
        while self.next not in closers or (not items and self.next in ("|", "‖")):
            if self.next in _SEPARATORS:
                self.take()
            elif _is_prose(self.next):
                items.append(Branch("text", *self.take()[1:]))
            elif self.next in _INFIX and not items and self.stands_alone(closers):
                items.append(Branch("operator", *self.take()[1:]))
            else:
                items.append(self.expression())
        self.closers = outer
        return items

    def stands_alone(self, closers: tuple[str, ...]) -> bool:
        """Whether a leading operator is meant as a symbol, as in `x^{*}` and `\\mathbb{N}_{\\ge 1}`."""
        return self.waiting[-2].text in closers or _INFIX[self.next].level == 50

    def expression(self, lowest: int = 0) -> Branch:
        operands, operator = [self.product()], None
        while True:
            following = _INFIX.get("∣" if self.next == "|" and "|" not in self.closers else self.next)
            if self.next in ("∣", "|") and "\\}" in self.closers:
                following = Operator("set_builder", 10, LEFT)
            if following and following.level < lowest:
                following = None
            # A run of one operator is one node, which keeps the tree shallow.
            if operator and following != operator:
                operands = [Branch(operator.label, operands[0].start, self.end, operands, *operator[1:])]
            if not (operator := following):
                return operands[0]
            self.take()
            operands.append(self.nested(operator.level + 1))
            if operator.level == 50 and self.next == "\\pmod":
                operands.append(self.atom())

    def nested(self, lowest: int) -> Branch:
        self.descend()
        expression = self.expression(lowest)
        self.depth -= 1
        return expression

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Unreadable

    def at_factor(self) -> bool:
        word = self.next
        if word in self.closers or word in _CLOSERS or word in _SEPARATORS or word in _INFIX:
            return False
        if word == "|":  # a bar with no partner divides
            return "\\}" not in self.closers and sum(token.text == "|" for token in self.waiting[-200:]) % 2 == 0
        return word not in ("", "\\pmod", "∀", "∃") and not _is_prose(word)

    def product(self) -> Branch:
        factors = [self.scripted(self.atom())]
        while self.at_factor():
            last = factors[-1]
            is_function = (last.children[0] if last.label == "subscript" else last).label in ("name", "function")
            if is_function and self.next == "(" and self.waiting[-2].text != "\\pmod":
                children = [last, self.atom()]
                factors[-1] = self.scripted(Branch("apply", last.start, self.end, children, MAX_LEVEL, LEFT))
            else:
                factors.append(self.scripted(self.atom()))
        if len(factors) == 1:
            return factors[0]
        label, level = ("apply", MAX_LEVEL) if factors[0].label == "function" else ("multiply", 70)
        return Branch(label, factors[0].start, self.end, factors, level, LEFT)

    def scripted(self, base: Branch) -> Branch:
        while self.next in _SCRIPTS:
            sign = self.take().text
            children = [base, self.argument()] if sign in "^_" else [base]
            base = Branch(_SCRIPTS[sign].label, base.start, self.end, children, *_SCRIPTS[sign][1:])
        return base

    def argument(self) -> Branch:
        """What TeX takes for one: a group, or a single character, as in `\\frac12`."""
        word, start, end = self.waiting[-1]
        if word[:1].isdigit() and len(word) > 1:
            self.waiting[-1:] = [_Token(word[1:], start + 1, end), _Token(word[0], start, start + 1)]
        return Branch("operator", *self.take()[1:]) if word in _INFIX else self.atom()

    def atom(self) -> Branch:
        self.descend()
        word, start, _ = self.take()
        children: list[Branch] = []
        level = associativity = 0
        if word in _BRACKETS:
            label, closers = _BRACKETS[word]
            children = self.sequence(closers)
            closer = self.take().text
            if word in "([" and len(children) > 1:
                label = "tuple" if word + closer == "()" else "interval"
            elif word in ("{", "\\{") and len(children) == 1 and (word == "{" or children[0].level == 10):
                inner = children[0]  # braces that only delimit it take no node of their own
                label = "set_builder" if word == "\\{" else inner.label
                children, level, associativity = list(inner.children), inner.level, inner.associativity
        elif word in _TWO_ARGUMENTS:
            label, level, children = _TWO_ARGUMENTS[word], 70, [self.argument(), self.argument()]
        elif word == "\\sqrt":
            label, level, children = "root", 100, [self.atom()] if self.next == "[" else []
            children.append(self.argument())
        elif word in _BIG_OPERATORS:
            label, level, _ = _BIG_OPERATORS[word]
            while self.next in ("^", "_"):
                self.take()
                children.append(self.argument())
            children += [self.expression(level)] if self.at_factor() or self.next == "-" else []
        elif word in _PREFIX:
            label, level, _ = _PREFIX[word]
            children = [self.expression(level)]
        elif word == "\\pmod":
            label, children = "modulo", [self.product()]
        elif _DECORATION.fullmatch(word):
            label, children = "prefix", [self.argument()]
        elif word in _INFIX or word in _CLOSERS or word in _SEPARATORS or word in "^_":
            raise Unreadable
        else:
            label = _leaf_label(word)
        self.depth -= 1
        return Branch(label, start, self.end, children, level, associativity)


def _leaf_label(word: str) -> str:
    if word[0].isdigit():
        return "number"
    if word.startswith("\\mathbb") or word in "ℕℤℚℝℂ":
        return "number_type"
    if word.startswith(("\\text", "\\mbox")):
        return "text"
    if _FUNCTION.fullmatch(word) or word.startswith(("\\operatorname", "\\mathrm")):
        return "function"
    return "ellipsis" if word == "…" else "name" if word.isalpha() else "token"


def token_spans(text: str, start: int, end: int) -> list[tuple[int, int]]:
    return [(token.start, token.end) for token in _tokens(text, start, end)]


def parse(text: str, start: int, end: int) -> list[Branch]:
    """The expressions between two offsets, which commas, rows or prose part. Raises `Unreadable`."""
    return _Parser(_tokens(text, start, end)).sequence(("",))


def variable_name(text: str) -> str:
    """One name for `\\alpha`, `{\\alpha}` and `α`."""
    text = text.strip("{} ")
    return _GREEK.get(text, text)
