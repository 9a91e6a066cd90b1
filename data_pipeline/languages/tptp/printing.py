"""Writing TPTP. What is printed parses back to the same tree."""

import re
from collections.abc import Iterable

from data_pipeline.languages.tptp.formulas import (
    EQUALS,
    NOT,
    Apply,
    Formula,
    Quantified,
    Term,
    Tree,
    Variable,
    is_numeral,
    room_to_recurse,
    signature,
)
from data_pipeline.languages.tptp.parsing import UNTYPED_NUMERAL


def _term(term: Term, curried: bool) -> str:
    if isinstance(term, Variable):
        return term.name
    if not term.arguments:
        return f"'{UNTYPED_NUMERAL}{term.symbol}'" if curried and is_numeral(term.symbol) else term.symbol
    arguments = [_term(argument, curried) for argument in term.arguments]
    if term.symbol == EQUALS:
        return f"({' = '.join(arguments)})" if curried else " = ".join(arguments)
    return f"({' @ '.join([term.symbol, *arguments])})" if curried else f"{term.symbol}({','.join(arguments)})"


def _text(tree: Tree, curried: bool) -> str:
    if isinstance(tree, Variable | Apply):
        return _term(tree, curried)
    if isinstance(tree, Quantified):
        names = ",".join(f"{name}:$i" if curried else name for name in tree.variables)
        return f"({tree.quantifier} [{names}] : {_operand(tree.body, curried)})"
    if tree.symbol == NOT:
        return f"(~ {_operand(tree.operands[0], curried)})"
    return f"({f' {tree.symbol} '.join([_text(operand, curried) for operand in tree.operands])})"


def _operand(formula: Formula, curried: bool) -> str:
    text = _text(formula, curried)
    return f"({text})" if formula[0] == EQUALS and not curried else text


def to_fof(tree: Tree) -> str:
    with room_to_recurse():
        return _text(tree, curried=False)


def to_thf(tree: Tree) -> str:
    """A numeral is written as a constant, or it would be an `$int` among individuals."""
    with room_to_recurse():
        return _text(tree, curried=True)


def as_name(text: str) -> str:
    """Any text as a formula's name, which can only hold printable ASCII."""
    if re.fullmatch(r"[a-z][A-Za-z0-9_]*|[0-9]+", text):
        return text
    escaped = text.encode("unicode_escape").decode().replace("\\\\", "\\")
    return "'{}'".format(re.sub(r"['\\]", r"\\\g<0>", escaped) or " ")


def fof_statement(name: str, role: str, formula: Formula) -> str:
    return f"fof({as_name(name)}, {role}, {to_fof(formula)})."


def thf_declarations(formulas: Iterable[Formula]) -> list[str]:
    """THF needs the type of each symbol before its first use."""
    uses = dict.fromkeys(use for formula in formulas for use in signature(formula) if use.symbol[0] not in '$"')
    return [
        f"thf(type_{number}, type, {to_thf(Apply(use.symbol))}: "
        f"{'$i > ' * use.arity}{'$o' if use.is_predicate else '$i'})."
        for number, use in enumerate(uses, start=1)
    ]
