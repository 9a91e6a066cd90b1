"""A parser of single Mizar statements, as `statements` cuts them."""

from collections.abc import Callable, Sequence

from data_pipeline.languages.mizar import syntax
from data_pipeline.languages.mizar.expressions import END, MAX_DEPTH, ExpressionParser
from data_pipeline.languages.mizar.syntax import Body, Expression, Formula, Segment, Sentence, Term, Type
from data_pipeline.languages.mizar.tokens import (
    ATTRIBUTE,
    IDENTIFIER,
    LEFT_BRACKET,
    PREDICATE,
    RIGHT_BRACKET,
    SELECTOR,
    STRUCTURE,
    Lexicon,
)


class _StatementParser(ExpressionParser):
    def sentence(self) -> Sentence:
        link = self.accept("then", "thus", "hence")
        if link == "thus" and self.accept("then"):
            link = "hence"
        rule = _RULES.get(self.tokens[self.at])
        body = rule(self, self.advance()) if rule else self._claim()
        self.accept(";")
        if self.kinds[self.at] != END:
            self.fail(f"the {END}")
        return Sentence(link, body)

    def _claim(self) -> Body:
        formula = self.formula()
        equation = isinstance(formula, syntax.Relation) and formula.symbol == "="
        return syntax.Claim(formula, self.several(self.term, ".=") if equation and self.accept(".=") else ())

    def _conditions(self) -> tuple[Formula, ...]:
        return self.several(self.formula, "and")

    def assumption(self, keyword: str) -> Body:
        return syntax.Assumption(keyword, self._conditions() if self.accept("that") else (self.formula(),))

    def introduction(self, keyword: str) -> Body:
        segments = self.segments()
        conditions = self._conditions() if self.accept("such") and self.expect("that") else ()
        return syntax.Introduction(keyword, segments, conditions)

    def reservation(self, keyword: str) -> Body:
        segments = self.segments(("for",))
        return syntax.Introduction(keyword, segments, ()) if segments[-1].type else self.fail("`for`")

    def naming(self, keyword: str) -> Body:
        def item() -> tuple[str | None, Term]:
            if keyword != "set" and self.tokens[self.at + 1] != "=":
                return None, self.term()
            name = self.name()
            self.expect("=")
            if keyword == "set" and self.kinds[self.at] == "the" and not self.starts_selection(self.at + 1):
                self.advance()
                return name, syntax.Choice(self.type(lambda *_: self.tokens[self.at + 2] != "="))
            return name, self.term()

        items = self.several(item)
        type_ = self.type() if keyword == "reconsider" and self.expect("as") else None
        return syntax.Naming(keyword, items, type_)

    def per_cases(self, _: str) -> Body:
        self.expect("cases")
        return syntax.PerCases()

    def _parameter_types(self, opening: str, closing: str) -> tuple[Type, ...]:
        return self.enclosed(opening, self.type_in_list, closing)

    def private_functor(self, _: str) -> Body:
        name, parameters = self.name(), self._parameter_types("(", ")")
        self.expect("=")
        return syntax.PrivateDefinition(name, parameters, self.term())

    def private_predicate(self, _: str) -> Body:
        name, parameters = self.name(), self._parameter_types("[", "]")
        self.expect("means")
        return syntax.PrivateDefinition(name, parameters, self.formula())

    def redefinition(self, _: str) -> Body:
        return self.definition(self.expect("func", "pred", "attr", "mode"), redefines=True)

    def definition(self, keyword: str, redefines: bool = False) -> Body:
        pattern = self.term() if keyword == "func" else self.type() if keyword == "mode" else self.atom()
        if isinstance(pattern, Type) and self.accept("is"):
            return syntax.Abbreviation(pattern, self.type())
        result = self.type() if keyword in ("func", "mode") and self.accept("->") else None
        how = self.accept("means", "equals") if keyword == "func" else self.accept("means")
        return syntax.Definition(redefines, pattern, result, self._definiens(how) if how else None)

    def _definiens(self, keyword: str) -> syntax.Definiens:
        label = None
        if self.accept(":"):
            label = self.name()
            self.expect(":")
        value: Callable[[], Term | Formula] = self.formula if keyword == "means" else self.term
        first = value()
        if not self.accept("if"):
            return syntax.Definiens(keyword, label, (), first)
        cases = [(first, self._guard())]
        while self.accept(","):
            following = value()
            self.expect("if")
            cases.append((following, self._guard()))
        return syntax.Definiens(keyword, label, tuple(cases), value() if self.accept("otherwise") else None)

    def _guard(self) -> Formula:
        """The formula after `if`. It stops at the comma before the next case, which could pass for an argument."""
        comma = self._comma_between_cases()
        if comma is None:
            return self.formula()
        self.tokens[comma] = self.kinds[comma] = ";"
        guard = self.formula()
        self.tokens[comma] = self.kinds[comma] = ","
        return guard

    def _comma_between_cases(self) -> int | None:
        depth = 0
        related = False
        for at in range(self.at, len(self.kinds)):
            kind = self.kinds[at]
            depth += (kind in _OPENING) - (kind in _CLOSING)
            if kind in ("if", "otherwise"):
                break
            if kind in (PREDICATE, "is"):
                related = True
            elif depth == 0 and kind in ("&", "or", "implies", "for", "ex"):
                related = False
            elif depth == 0 and kind == "," and related and "if" in self.kinds[at:]:
                return at
        return None

    def structure(self, _: str) -> Body:
        def field() -> Segment:
            selectors = self.several(lambda: self.expect_kind(SELECTOR, "a selector"))
            self.expect("->")
            return Segment(selectors, self.type())

        ancestors = self.enclosed("(", self.type, ")") if self.kinds[self.at] == "(" else ()
        if not self.starts_radix() and self.kinds[self.at + 1] == "(#":
            pattern = Type((), self.expect_kind(STRUCTURE, "a structure"), "", ())
        else:
            pattern = self.type()
        return syntax.Structure(ancestors, pattern, self.enclosed("(#", field, "#)"))

    def _pattern(self) -> Expression:
        if self.starts_radix():
            return self.type()
        return self.atom() if {PREDICATE, "is"}.intersection(self.kinds) else self.term()

    def synonym(self, keyword: str) -> Body:
        new = self._pattern()
        self.expect("for")
        return syntax.Synonym(keyword == "antonym", new, self._pattern())

    def _some_adjectives(self) -> tuple[syntax.Adjective, ...]:
        return self.adjectives() or self.fail("an adjective")

    def cluster(self, _: str) -> Body:
        if "->" not in self.kinds:
            adjectives = self.adjectives()
            self.accept("for")
            return syntax.Existence(adjectives, self.type())
        if self.kinds[self.kinds.index("->") - 1] in (ATTRIBUTE, "cluster"):
            given = self.adjectives()
            self.expect("->")
            implied = self._some_adjectives()
            self.accept("for")
            return syntax.Implication(given, implied, self.type())
        term = self.term()
        self.expect("->")
        adjectives = self._some_adjectives()
        return syntax.TermCluster(term, adjectives, self.type() if self.accept("for") else None)

    def identification(self, keyword: str) -> Body:
        def equation() -> Formula:
            left = syntax.Variable(self.name())
            return syntax.Relation(self.expect("="), (left,), (syntax.Variable(self.name()),))

        left = self.term()
        self.expect("with" if keyword == "identify" else "to")
        right = self.term()
        return syntax.Identification(keyword, left, right, self.several(equation) if self.accept("when") else ())

    def sethood(self, _: str) -> Body:
        self.expect("of")
        return syntax.Sethood(self.type())

    def _scheme_parameter(self) -> syntax.SchemeParameter:
        names = self.several(self.name)
        if self.tokens[self.at] == "[":
            return syntax.SchemeParameter(names, self._parameter_types("[", "]"), None)
        arguments = self._parameter_types("(", ")")
        self.expect("->")
        return syntax.SchemeParameter(names, arguments, self.type(lambda *_: not self._parameter_follows()))

    def _parameter_follows(self) -> bool:
        """Whether the comma here leads to `F, G(...) ->` or `P[`, and not to an argument such as `X()`."""
        at = self.at
        while self.kinds[at] == "," and self.kinds[at + 1] == IDENTIFIER:
            at += 2
        if at == self.at or self.kinds[at] != "(":
            return at > self.at and self.tokens[at] == "["
        depth = 0
        for end in range(at, len(self.kinds)):
            depth += (self.kinds[end] == "(") - (self.kinds[end] == ")")
            if depth == 0:
                return self.kinds[end + 1] == "->"
        return False

    def scheme(self, _: str) -> Body:
        name = "" if self.kinds[self.at] == "{" else self.name()
        parameters = self.enclosed("{", self._scheme_parameter, "}")
        self.expect(":")
        conclusion = self.formula()
        return syntax.Scheme(name, parameters, conclusion, self._conditions() if self.accept("provided") else ())


_OPENING = ("(", "{", "(#", LEFT_BRACKET)
_CLOSING = (")", "}", "#)", RIGHT_BRACKET)
_RULES: dict[str, Callable[[_StatementParser, str], Body]] = {
    **dict.fromkeys(("assume", "suppose", "case"), _StatementParser.assumption),
    **dict.fromkeys(("let", "given", "consider"), _StatementParser.introduction),
    **dict.fromkeys(("set", "take", "reconsider"), _StatementParser.naming),
    **dict.fromkeys(("func", "pred", "attr", "mode"), _StatementParser.definition),
    **dict.fromkeys(("synonym", "antonym"), _StatementParser.synonym),
    **dict.fromkeys(("identify", "reduce"), _StatementParser.identification),
    "reserve": _StatementParser.reservation,
    "per": _StatementParser.per_cases,
    "deffunc": _StatementParser.private_functor,
    "defpred": _StatementParser.private_predicate,
    "redefine": _StatementParser.redefinition,
    "struct": _StatementParser.structure,
    "cluster": _StatementParser.cluster,
    "sethood": _StatementParser.sethood,
    "scheme": _StatementParser.scheme,
}


def parse_statement(tokens: Sequence[str], lexicon: Lexicon) -> Sentence:
    """The tree of one statement, whose last `;` may be left out. It raises `MizarSyntaxError`."""
    parser = _StatementParser(tokens, lexicon)
    sentence = parser.sentence()
    # A chain of functors is parsed in a loop, yet its tree is as high as the chain is long.
    if len(tokens) > MAX_DEPTH // 2 and syntax.height(sentence) > MAX_DEPTH:
        parser.refuse_depth()
    return sentence
