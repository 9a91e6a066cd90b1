"""The tree and the canonical spelling of a Lean 4 statement."""

from data_pipeline.languages.lean.canonical import spell_tokens, spell_tree
from data_pipeline.languages.lean.commands import THEOREMS, split_commands
from data_pipeline.languages.lean.declarations import Declaration
from data_pipeline.languages.lean.grammar import parse_declaration
from data_pipeline.languages.lean.parts import find_parts
from data_pipeline.languages.lean.text import blank_comments, find_declaration, read_statement
from data_pipeline.languages.lean.tokens import Token, tokenize
from data_pipeline.languages.trees import MAX_CHARACTERS, Branch, Tree, build_tree, flat_tree


def _read(code: str, found: Declaration | None) -> tuple[list[Token], Branch | None]:
    """The tokens of the signature and any body, or of all the code where it has no declaration, and their tree."""
    if not found:
        return tokenize(code, 0, len(code)), None
    shift = found.command.start - found.command.margin
    tokens = tokenize(code, shift + found.signature_start, shift + found.end)
    is_short = found.end - found.signature_start <= MAX_CHARACTERS
    return tokens, parse_declaration(code, tokens, found.parsed_as) if is_short else None


def parse_lean(text: str) -> Tree:
    """The tree of the text's statement, without its helpers. What cannot be read gets a flat tree."""
    code, found = blank_comments(text), find_declaration(split_commands(text))
    if found and (root := _read(code, found)[1]):
        return build_tree(root, find_parts(root, code, is_theorem=found.keyword == "theorem"))
    return flat_tree(text, [(token.start, token.end) for token in tokenize(code, 0, len(code))])


def _spelt(text: str, found: Declaration | None) -> str:
    tokens, root = _read(code := blank_comments(text), found)
    words = spell_tree(root, code, tokens) if root else spell_tokens(tokens)
    return " ".join([found.keyword if found else "", *words])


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
