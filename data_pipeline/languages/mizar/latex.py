"""A rule-based writer of Mizar statements as English sentences in LaTeX, with a space between tokens."""

from collections.abc import Sequence
from typing import assert_never

from data_pipeline.languages.mizar import english, notation, syntax
from data_pipeline.languages.mizar.english import listed
from data_pipeline.languages.mizar.grammar import parse_statement
from data_pipeline.languages.mizar.phrases import (
    after_if,
    clause,
    conjunction,
    declared,
    joined,
    kind_of,
    phrase,
    predicates,
    ranging,
    some,
)
from data_pipeline.languages.mizar.syntax import Body, Expression, Formula, Segment, Term, Type
from data_pipeline.languages.mizar.tokens import Lexicon

_ASSUMING = {"assume": "assume that", "suppose": "suppose that", "case": "consider the case where"}


def _such_that(conditions: Sequence[Formula]) -> str:
    return f" such that {conjunction(conditions)}" if conditions else ""


def _claim(claim: syntax.Claim) -> str:
    if claim.formula == syntax.Constant("thesis"):
        return "the thesis follows"
    return " $ = $ ".join([clause(claim.formula), *map(phrase, claim.steps)])


def _introduction(body: syntax.Introduction) -> str:
    keyword, segments, conditions = body
    if keyword == "reserve":
        return f"from now on {listed([ranging(segment, 'denotes', 'denote') for segment in segments])}"
    if keyword == "let" and any(segment.type for segment in segments):
        return f"let {listed([ranging(segment, 'be', 'be') for segment in segments])}{_such_that(conditions)}"
    opening = {"let": "let us consider", "consider": "consider", "given": "assume that we are given"}[keyword]
    return f"{opening} {declared(segments)}{_such_that(conditions)}"


def _naming(body: syntax.Naming) -> str:
    items = [
        f"{phrase(syntax.Variable(name))} $ = $ {phrase(term)}" if name else phrase(term)
        for name, term in body.items
    ]
    if body.type:
        return f"regard {listed(items)} as {some(body.type, several=len(items) > 1)}"
    return f"{body.keyword} {listed(items)}"


def _words(expression: Expression) -> str:
    if isinstance(expression, Type):
        return some(expression)
    return phrase(expression) if isinstance(expression, Term) else clause(expression)


def _private_definition(body: syntax.PrivateDefinition) -> str:
    segments = [Segment((f"${number}",), type_) for number, type_ in enumerate(body.parameters, 1)]
    loci = tuple(syntax.Variable(segment.names[0]) for segment in segments)
    scope = f"for {declared(segments)} , " if segments else ""
    if isinstance(body.body, Term):
        return f"{scope}define {phrase(syntax.PrivateFunctor(body.name, loci))} $ = $ {phrase(body.body)}"
    return f"{scope}let {clause(syntax.PrivatePredicate(body.name, loci))} mean that {clause(body.body)}"


def _definiens(definiens: syntax.Definiens) -> str:
    number = (definiens.label or "").removeprefix("Def")
    label = f"( Def . {number} ) " if number.isdigit() else ""
    if not definiens.cases and isinstance(definiens.otherwise, Formula):
        return label + after_if(definiens.otherwise)
    cases = [f"{_words(value)} if {after_if(guard)}" for value, guard in definiens.cases]
    if definiens.otherwise is not None:
        cases.append(_words(definiens.otherwise) + (" otherwise" if cases else ""))
    return label + " ; ".join(cases)


def _definition(body: syntax.Definition) -> str:
    redefines, pattern, result, definiens = body
    name = _words(pattern)
    if definiens is None:
        if result:
            return f"{'let us note that ' if redefines else ''}{name} is {some(result)}"
        return f"let us {'recall' if redefines else 'introduce'} the notion {{ {name} }}"
    meaning = _definiens(definiens)
    if isinstance(pattern, Formula):
        return f"{'let us observe' if redefines else 'we say'} that {{ {name} }} if and only if {meaning}"
    verb = "can be characterized by" if redefines else "is defined by"
    how = "the term" if definiens.keyword == "equals" else "the condition that"
    if isinstance(pattern, Type):
        return f"{{ {name} }}{f' is {some(result)} and' if result else ''} {verb} {how} {meaning}"
    return f"the functor {{ {name} }}{f' yielding {some(result)}' if result else ''} {verb} {how} {meaning}"


def _structure(body: syntax.Structure) -> str:
    ancestors = listed([kind_of(ancestor, several=True) for ancestor in body.ancestors])
    fields = [
        f"the {english.noun(selector)} is {some(field.type)}"
        for field in body.fields
        for selector in field.names
        if field.type
    ]
    extending = f" which extend {ancestors}" if ancestors else ""
    where = f" , where {listed(fields)}" if fields else ""
    return f"we consider {{ {kind_of(body.pattern, several=True)} }}{extending}{where}"


def _scheme_parameter(parameter: syntax.SchemeParameter) -> str:
    several = len(parameter.names) > 1
    names = " , ".join(f"$ {notation.private_name(name)} $" for name in parameter.names)
    if parameter.result and not parameter.arguments:
        return some(parameter.result, names, several)
    noun = "functor" if parameter.result else "predicate"
    words = f"{noun}s {names}" if several else f"a {noun} {names}"
    if parameter.arguments:
        words += f" of {listed([some(argument) for argument in parameter.arguments])}"
    return f"{words} yielding {some(parameter.result)}" if parameter.result else words


def _scheme(body: syntax.Scheme) -> str:
    name = f" $ {notation.variable(body.name).text} $" if body.name else ""
    parameters = f" deals with {listed([*map(_scheme_parameter, body.parameters)])} and" if body.parameters else ""
    premises = f" , provided that {conjunction(body.premises)}" if body.premises else ""
    return f"the scheme{name}{parameters} states that {clause(body.conclusion)}{premises}"


def _registration(body: syntax.Registration) -> str:
    if isinstance(body, syntax.Existence):
        which = f" which {predicates(body.adjectives)}" if body.adjectives else ""
        return f"there exists {some(body.type)}{which}"
    if isinstance(body, syntax.Implication):
        if not body.given:
            return f"every {kind_of(body.type)} {predicates(body.implied)}"
        return f"every {kind_of(body.type)} which {predicates(body.given)} {predicates(body.implied, 'also')}"
    if isinstance(body, syntax.TermCluster):
        regarded = f" as {some(body.type)}" if body.type else ""
        return f"{phrase(body.term)} {predicates(body.adjectives)}{regarded}"
    return f"the {kind_of(body.type, several=True)} form a set"


def _body(body: Body) -> str:
    match body:
        case syntax.Claim():
            return _claim(body)
        case syntax.Introduction():
            return _introduction(body)
        case syntax.Assumption():
            return f"{_ASSUMING[body.keyword]} {conjunction(body.conditions)}"
        case syntax.Naming():
            return _naming(body)
        case syntax.PerCases():
            return "we distinguish cases"
        case syntax.PrivateDefinition():
            return _private_definition(body)
        case syntax.Definition():
            return _definition(body)
        case syntax.Abbreviation():
            return f"{{ {some(body.pattern)} }} is {some(body.meaning)}"
        case syntax.Structure():
            return _structure(body)
        case syntax.Synonym():
            role = "an antonym" if body.opposite else "a synonym"
            return f"we introduce {{ {_words(body.new)} }} as {role} of {_words(body.old)}"
        case syntax.Identification():
            when = f" when {conjunction(body.conditions)}" if body.conditions else ""
            verb = "can be identified with" if body.keyword == "identify" else "reduces to"
            return f"observe that {phrase(body.left)} {verb} {phrase(body.right)}{when}"
        case syntax.Scheme():
            return _scheme(body)
        case syntax.Existence() | syntax.Implication() | syntax.TermCluster() | syntax.Sethood():
            return f"one can verify that {_registration(body)}"
        case _:
            assert_never(body)


def to_latex(tokens: Sequence[str], lexicon: Lexicon) -> str:
    """One sentence for one statement. It raises `MizarSyntaxError`."""
    link, body = parse_statement(tokens, lexicon)
    text = joined(f"{link} {_body(body)} .".lstrip())
    first = 2 if text.startswith("{ ") else 0
    return text[:first] + text[first].upper() + text[first + 1 :]
