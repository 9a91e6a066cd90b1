"""The tree and the canonical spelling of a Lean 4 statement."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from data_pipeline.languages.lean.canonical import spell_tokens, spell_tree
from data_pipeline.languages.lean.commands import THEOREMS, split_commands
from data_pipeline.languages.lean.declarations import Declaration
from data_pipeline.languages.lean.grammar import parse_definition, parse_signature
from data_pipeline.languages.lean.parts import find_parts
from data_pipeline.languages.lean.text import blank_comments, find_declaration, read_statement
from data_pipeline.languages.lean.tokens import Token, tokenize
from data_pipeline.languages.trees import MAX_CHARACTERS, Branch, Tree, Unreadable, build_tree, flat_tree


class _Reading(NamedTuple):
    code: str
    keyword: str
    tokens: list[Token]  # of the signature and any body, or of all the text where it has no declaration
    root: Branch | None


def _read(text: str, found: Declaration | None) -> _Reading:
    code = blank_comments(text)
    if not found:
        return _Reading(code, "", tokenize(code, 0, len(code)), None)
    shift = found.command.start - found.command.margin
    tokens, root = tokenize(code, shift + found.signature_start, shift + found.end), None
    if found.end - found.signature_start <= MAX_CHARACTERS:
        with suppress(Unreadable):
            parse = partial(parse_definition, keyword=found.keyword) if found.has_body else parse_signature
            root = Branch("statement", 0, len(code), parse(code, tokens))
    return _Reading(code, found.keyword, tokens, root)


def parse_lean(text: str) -> Tree:
    """The tree of the text's statement, without its helpers. What cannot be read gets a flat tree."""
    code, keyword, _, root = _read(text, find_declaration(split_commands(text)))
    if root is None:
        return flat_tree(text, [(token.start, token.end) for token in tokenize(code, 0, len(code))])
    return build_tree(root, find_parts(root, code, is_theorem=keyword == "theorem"))


def _spelt(text: str, found: Declaration | None) -> str:
    code, keyword, tokens, root = _read(text, found)
    return " ".join([keyword, *(spell_tree(root, code, tokens) if root else spell_tokens(tokens))])


def canonical(text: str) -> str:
    """A key that two statements share if they differ only in names, layout, proof and the form of binders."""
    statement = read_statement(text)
    if statement is None or (len(statement.entries) == 1 and not statement.declaration.has_body):
        return _spelt(text, statement.declaration if statement else None)
    # The normal form has the helpers and variables that count, and its body does not use its own name.
    commands = [command for command in split_commands(statement.text) if command.keyword != "universe"]
    return "\n".join(
        _spelt(command.code, find_declaration(split_commands(command.code)))
        for command in commands
        if command.keyword not in THEOREMS or command is commands[-1]
    )
