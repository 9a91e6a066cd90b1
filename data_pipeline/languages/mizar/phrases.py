"""Writes Mizar's terms, types and formulas as English with LaTeX formulas in it."""

import re
from collections.abc import Sequence

from data_pipeline.languages.mizar import english, notation, syntax
from data_pipeline.languages.mizar.english import listed
from data_pipeline.languages.mizar.notation import CLOSED, LOOSE, OPERATION, PREFIXED, SUBSCRIPTED, Math
from data_pipeline.languages.mizar.syntax import Adjective, Formula, Segment, Term, Type

_CHAINING = ({"<=", "<"}, {">=", ">"}, {"c=", "c<"})
_PROJECTION = re.compile(r"`+(\d+)(?:_\d)?")
_METHOD = re.compile(r"\.([A-Za-z]\w+)(?:\(\))?")
_TRUTH = syntax.Negation(syntax.Constant("contradiction"))
_CONSTANTS = {"thesis": "the thesis holds", "contradiction": "we have a contradiction", "...": r"$ \dots $"}


def _commas(terms: Sequence[Term]) -> str:
    return " , ".join([math(term).text for term in terms])


def _operand(terms: Sequence[Term], level: int) -> str:
    return math(terms[0]).at_least(level) if len(terms) == 1 else f"( {_commas(terms)} )"


def _is_one_formula(text: str) -> bool:
    return text.startswith("$ ") and text.endswith(" $") and text.count("$") == 2


def _in_math(text: str) -> str:
    return text[2:-2] if _is_one_formula(text) else rf"\hbox {{ {text} }}"


def _infix(left: Term, right: Term, latex: str, level: int) -> Math:
    first, second = math(left), math(right)
    if level == OPERATION:  # readers know no order among these, so only a run of one operator goes bare
        before = first.text if first.operator == latex else first.at_least(notation.PRODUCT)
        return Math(f"{before} {latex} {second.at_least(notation.PRODUCT)}", level, latex)
    return Math(f"{first.at_least(level)} {latex} {second.at_least(level + 1)}", level, latex)


def _application(term: syntax.Application) -> Math:
    symbol, left, right = term
    if pattern := notation.PATTERNS.get((symbol, len(left), len(right))):
        arguments = [math(argument) for argument in left + right]
        slots = [arguments[at].at_least(level) for at, level in pattern.slots]
        return Math(pattern.text.format(*slots), pattern.level)
    if len(left) == len(right) == 1 and symbol in notation.INFIXES:
        return _infix(left[0], right[0], *notation.INFIXES[symbol])
    if _is_description(term):
        return Math(_in_math(phrase(term)), OPERATION)
    if not left:
        name = notation.operator(symbol)
        if len(right) == 1:
            argument = math(right[0])
            if argument.level >= PREFIXED:
                return Math(f"{name} {argument.text}", PREFIXED)
            return Math(f"{name} ( {argument.text} )", CLOSED)
        return Math(f"{name} ( {_commas(right)} )" if right else name, CLOSED)
    if method := _METHOD.fullmatch(symbol):
        return Math(f"{notation.operator(method[1])} ( {_commas(left + right)} )", CLOSED)
    if not right and (projection := _PROJECTION.fullmatch(symbol)):
        return Math(rf"{_operand(left, CLOSED)} _ {{ \bf {projection[1]} }}", SUBSCRIPTED)
    if not right and symbol[0] == "^" and len(symbol) > 1:
        exponent = notation.escaped(symbol[1:])
        return Math(f"{_operand(left, SUBSCRIPTED)} ^ {{ {exponent} }}", notation.SUPERSCRIPTED)
    if symbol[0] == "-" and symbol[1:2].isalpha():
        name = f"{notation.operator(symbol[1:])} _ {{ {_commas(left)} }}"
        return Math(f"{name} ( {_commas(right)} )", CLOSED) if right else Math(name, SUBSCRIPTED)
    if not right:
        return Math(f"{_operand(left, notation.SUPERSCRIPTED)} {notation.operator(symbol, 'mathord')}", OPERATION)
    latex = notation.INFIXES[symbol][0] if symbol in notation.INFIXES else notation.operator(symbol, "mathbin")
    return Math(f"{_operand(left, PREFIXED)} {latex} {_operand(right, PREFIXED)}", OPERATION)


def _bracketed(term: syntax.Bracketed) -> Math:
    if (term.opening, term.closing) == ("[:", ":]") and len(term.arguments) > 1:
        return Math(r" \times ".join([math(factor).at_least(PREFIXED) for factor in term.arguments]), OPERATION)
    opening, closing = (notation.BRACKETS.get(sign) or notation.escaped(sign) for sign in term[:2])
    return Math(f"{opening} {_commas(term.arguments)} {closing}", CLOSED)


def _fraenkel(term: syntax.Fraenkel) -> Math:
    ranges = [ranging(segment, "is", "are") for segment in term.segments if segment.type]
    where = rf" \hbox {{ , where {listed(ranges)} }}" if ranges else ""
    condition = "" if where and term.condition == _TRUTH else f" : {_in_math(clause(term.condition))}"
    return Math(rf"\{{ {math(term.term).text}{where}{condition} \}}", CLOSED)


def math(term: Term) -> Math:
    """A term as the text of a formula."""
    if isinstance(term, syntax.Variable):
        return notation.variable(term.name)
    if isinstance(term, syntax.Application):
        return _application(term)
    if isinstance(term, syntax.Numeral):
        return Math(term.digits, CLOSED)
    if isinstance(term, syntax.Bracketed):
        return _bracketed(term)
    if isinstance(term, syntax.PrivateFunctor):
        name = notation.private_name(term.name)
        if term.arguments:
            return Math(f"{name} ( {_commas(term.arguments)} )", CLOSED)
        return Math(name, notation.variable(term.name).level)
    if isinstance(term, syntax.Aggregate):
        return Math(rf"\langle {_commas(term.fields)} \rangle", CLOSED)
    if isinstance(term, syntax.Fraenkel):
        return _fraenkel(term)
    if isinstance(term, syntax.Qua):
        return math(term.term)  # it only steers Mizar's choice among overloaded symbols
    return Math(_in_math(phrase(term)), LOOSE)


def _is_description(term: syntax.Application) -> bool:
    return term.symbol.startswith("the_") and not term.left and len(term.right) <= 1


def phrase(term: Term) -> str:
    """A term within a sentence."""
    if isinstance(term, syntax.Selection):
        return f"the {english.noun(term.selector)}" + (f" of {phrase(term.owner)}" if term.owner else "")
    if isinstance(term, syntax.Choice):
        return f"the chosen {kind_of(term.type)}"
    if isinstance(term, syntax.Application) and _is_description(term):
        words = english.words(term.symbol)
        return f"{words} {_phrases(term.right)}" if term.right else words
    return f"$ {math(term).text} $"


def _phrases(terms: Sequence[Term]) -> str:
    return listed([phrase(term) for term in terms])


def _with_arguments(adjective: Adjective, words: str) -> str:
    if not adjective.arguments:
        return words
    first = adjective.arguments[0]
    if len(adjective.arguments) == 1 and isinstance(first, syntax.Numeral) and words.startswith("-"):
        return first.digits + words
    return f"$ {_operand(adjective.arguments, PREFIXED)} $ {words}"


def _modifier(adjective: Adjective) -> str:
    quality = english.quality(adjective.symbol)
    words = _with_arguments(adjective, quality.modifier)
    if not adjective.negated:
        return words
    if quality.follows_noun:
        return f"without {quality.complement}" if words.startswith("with ") else f"not {words}"
    return f"non-{words}" if words[0].isalpha() else f"non {words}"


def kind_of(type_: Type, names: str = "", several: bool = False) -> str:
    """A type with no article. The names come after the noun: `open subset $ A $ of $ T $`."""
    noun = english.noun(type_.symbol)
    before: list[str] = []
    after: list[str] = []
    for adjective in type_.adjectives:
        (after if english.quality(adjective.symbol).follows_noun else before).append(_modifier(adjective))
    head, of, rest = (english.plural(noun) if several else noun).partition(" of ")
    parts = [" , ".join(before), head, names, f"of {rest}" if of else ""]
    if type_.arguments:
        arguments = [phrase(argument) for argument in type_.arguments]
        parts.append(english.mode_arguments(type_.symbol, type_.preposition, arguments))
    return " ".join([part for part in (*parts, listed(after)) if part])


def some(type_: Type, names: str = "", several: bool = False) -> str:
    words = kind_of(type_, names, several)
    return words if several else english.with_article(words)


def _names(segment: Segment) -> str:
    return " , ".join([f"$ {notation.variable(name).text} $" for name in segment.names])


def ranging(segment: Segment, singular: str, plural: str) -> str:
    """`$ x $ , $ y $ are sets`, with the verb's two forms."""
    several = len(segment.names) > 1
    what = some(segment.type, several=several) if segment.type else "given"
    return f"{_names(segment)} {plural if several else singular} {what}"


def _determined(segment: Segment, singular: str, plural: str) -> str:
    """`every set $ x $`, with the determiner's two forms."""
    several = len(segment.names) > 1
    what = kind_of(segment.type, _names(segment), several) if segment.type else _names(segment)
    return f"{plural if several else singular} {what}"


def declared(segments: Sequence[Segment]) -> str:
    """`a set $ X $ and elements $ x $ , $ y $ of $ X $`"""
    return listed(
        [some(each.type, _names(each), len(each.names) > 1) if each.type else _names(each) for each in segments]
    )


def predicates(adjectives: Sequence[Adjective], adverb: str = "") -> str:
    """`is open and not empty and has suprema`"""
    said: list[str] = []
    last_verb = ""
    for adjective in adjectives:
        quality = english.quality(adjective.symbol)
        words = f"{quality.verb} {_with_arguments(adjective, quality.complement)}"
        if adjective.negated:
            words = english.negated_verb(words)
        if quality.verb == last_verb == "is":
            words = words.removeprefix("is ")
        elif adverb and not said:
            words = f"is {adverb}{words[2:]}" if quality.verb == "is" else f"{adverb} {words}"
        said.append(words)
        last_verb = quality.verb
    return listed(said)


def _side(terms: Sequence[Term]) -> str:
    return " ".join([phrase(terms[0]), *[f"$ , $ {phrase(term)}" for term in terms[1:]]])


def _relation(formula: syntax.Relation, negated: bool) -> str | None:
    """None for a negation that has no short form."""
    symbol, left, right = formula
    if sign := notation.RELATION_SIGNS.get(symbol):
        if len(left) == 2 and not right:
            left, right = left[:1], left[1:]
        if negated and sign not in notation.NEGATED_SIGNS:
            return None
        sign = notation.NEGATED_SIGNS[sign] if negated else sign
        return " ".join([part for part in (left and _side(left), f"$ {sign} $", right and _side(right)) if part])
    if pattern := english.predicate_pattern(symbol, len(left + right)):
        return None if negated else english.filled(pattern, [phrase(term) for term in left + right])
    if verb := english.verb_phrase(symbol):
        if not left and verb.startswith("are "):
            left, right = right, left
        if len(left) > 1:
            verb = re.sub(r"^is (?!an? |the )", "are ", verb)
        if left:
            words = f"{_phrases(left)} {english.negated_verb(verb) if negated else verb}"
            return f"{words} {_phrases(right)}" if right else words
    if negated:
        return None
    if left and right:
        return f"{_side(left)} $ {notation.operator(symbol, 'mathrel')} $ {_side(right)}"
    arguments = f" ( {_commas(left + right)} )" if left or right else ""
    return f"$ {notation.operator(symbol)}{arguments} $"


def _negation(formula: Formula) -> str:
    match formula:
        case syntax.Relation() if short := _relation(formula, negated=True):
            return short
        case syntax.HasAdjectives(subject, [adjective]) if not adjective.negated:
            return f"{phrase(subject)} {predicates([adjective._replace(negated=True)])}"
        case syntax.HasType(subject, type_):
            return f"{phrase(subject)} is not {some(type_)}"
        case syntax.Constant("contradiction"):
            return r"$ \top $"
        case syntax.Constant("thesis"):
            return "the thesis fails"
        case syntax.Quantified("ex", [segment], _, body):
            return f"there {_determined(segment, 'is no', 'are no')} such that {clause(body)}"
        case syntax.Connection():
            return f"it is not true that ( {clause(formula)} )"
    return f"it is not true that {clause(formula)}"


def _runs_on(formula: Formula) -> bool:
    """Whether its words would seem to take in whatever follows them."""
    while isinstance(formula, syntax.Negation):
        formula = formula.formula
        if isinstance(formula, syntax.Connection):
            return False
    if isinstance(formula, syntax.Connection):
        return formula.connective in ("implies", "iff") or _runs_on(formula.parts[-1])
    return isinstance(formula, syntax.Quantified)


def _part(formula: Formula, is_last: bool) -> str:
    words = clause(formula)
    if isinstance(formula, syntax.Connection) and formula.connective == "iff":
        return f"( {words} )"
    return f"( {words} )" if not is_last and _runs_on(formula) else words


def _chained(before: Formula, formula: Formula) -> bool:
    return (
        isinstance(before, syntax.Relation)
        and isinstance(formula, syntax.Relation)
        and any(before.symbol in signs and formula.symbol in signs for signs in _CHAINING)
        and len(before.left) == len(formula.left) == len(formula.right) == 1
        and before.right == formula.left
    )


def _same_subject(before: Formula, formula: Formula) -> bool:
    both = isinstance(before, syntax.HasAdjectives) and isinstance(formula, syntax.HasAdjectives)
    return both and before[0] == formula[0]


def _conjuncts(formula: Formula) -> list[Formula]:
    if isinstance(formula, syntax.Connection) and formula.connective == "&":
        return [conjunct for part in formula.parts for conjunct in _conjuncts(part)]
    return [formula]


def conjunction(parts: Sequence[Formula]) -> str:
    """`1 <= i & i <= n` becomes one chain, and `f is onto & f is open` one clause."""
    parts = [conjunct for part in parts for conjunct in _conjuncts(part)]
    said: list[str] = []
    adjectives: list[Adjective] = []
    for at, part in enumerate(parts):
        is_last = at == len(parts) - 1
        if isinstance(part, syntax.HasAdjectives):
            adjectives += part.adjectives
            if is_last or not _same_subject(part, parts[at + 1]):
                said.append(f"{phrase(part.subject)} {predicates(adjectives)}")
                adjectives = []
        elif at and isinstance(part, syntax.Relation) and _chained(parts[at - 1], part):
            said[-1] += f" $ {notation.RELATION_SIGNS[part.symbol]} $ {phrase(part.right[0])}"
        elif len(parts) == 1:
            said.append(clause(part))
        elif isinstance(part, syntax.Connection) and part.connective == "or":
            said.append(f"( {clause(part)} )")
        else:
            said.append(_part(part, is_last))
    return listed(said)


def after_if(formula: Formula) -> str:
    """A clause that follows the word `if`, where a second `if` needs parentheses."""
    is_conditional = isinstance(formula, syntax.Connection) and formula.connective in ("implies", "iff")
    return f"( {clause(formula)} )" if is_conditional else clause(formula)


def _connection(formula: syntax.Connection) -> str:
    connective, parts = formula
    if connective == "&":
        return conjunction(parts)
    if connective == "or":
        return " or ".join([_part(part, at == len(parts) - 1) for at, part in enumerate(parts)])
    if connective == "iff":
        return f"{_part(parts[0], False)} if and only if {after_if(parts[1])}"
    return f"if {after_if(parts[0])} , then {clause(parts[1])}"


def _after_comma(formula: Formula) -> str:
    """A clause that follows a comma, where a bare formula would seem to go on with a list."""
    words = clause(formula)
    return f"we have {words}" if _is_one_formula(words) else words


def _quantified(formula: syntax.Quantified) -> str:
    _, segments, condition, body = formula
    if formula.quantifier == "ex":
        verb = "exists" if len(segments) == len(segments[0].names) == 1 else "exist"
        return f"there {verb} {declared(segments)} such that {clause(body)}"
    while not condition and isinstance(body, syntax.Quantified) and body.quantifier == "for":
        segments, condition, body = segments + body.segments, body.condition, body.body
    words = f"for {listed([_determined(segment, 'every', 'all') for segment in segments])}"
    if condition:
        words += f" such that {_part(condition, not _runs_on(condition))}"
    return f"{words} , {_after_comma(body)}"


def clause(formula: Formula) -> str:
    if isinstance(formula, syntax.Relation):
        return joined(_relation(formula, negated=False) or "")
    if isinstance(formula, syntax.Connection):
        return joined(_connection(formula))
    if isinstance(formula, syntax.HasAdjectives):
        return f"{phrase(formula.subject)} {predicates(formula.adjectives)}"
    if isinstance(formula, syntax.Quantified):
        return _quantified(formula)
    if isinstance(formula, syntax.HasType):
        return f"{phrase(formula.subject)} is {some(formula.type)}"
    if isinstance(formula, syntax.Negation):
        return joined(_negation(formula.formula))
    if isinstance(formula, syntax.PrivatePredicate):
        return f"$ {notation.private_name(formula.name)} [ {_commas(formula.arguments)} ] $".replace("[  ]", "[ ]")
    return _CONSTANTS[formula.word]


def joined(text: str) -> str:
    """Makes one formula of those that meet, as in `$ x $ $ = $ $ y $`."""
    return text.replace(" $ $ ", " ")
