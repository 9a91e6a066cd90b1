"""The tree and the canonical spelling of a Lean 4 statement."""

from contextlib import suppress
from typing import NamedTuple

from data_pipeline.languages.lean_canonical import spell_tokens, spell_tree
from data_pipeline.languages.lean_grammar import parse_definition, parse_signature
from data_pipeline.languages.lean_parts import find_parts
from data_pipeline.languages.lean_text import blank_comments, find_declaration, read_statement
from data_pipeline.languages.lean_tokens import Token, tokenize
from data_pipeline.languages.trees import MAX_CHARACTERS, Branch, Tree, Unreadable, build_tree, flat_tree


class _Reading(NamedTuple):
    code: str
    keyword: str
    tokens: list[Token]  # of the signature and any body, or of all the text where it has no declaration
    root: Branch | None


def _read(text: str) -> _Reading:
    code = blank_comments(text)
    if not (found := find_declaration(code)):
        return _Reading(code, "", tokenize(code, 0, len(code)), None)
    tokens, root = tokenize(code, found.signature_start, found.end), None
    if found.end - found.signature_start <= MAX_CHARACTERS:
        with suppress(Unreadable):
            has_body = found.end > found.signature_end
            children = parse_definition(code, tokens, found.keyword) if has_body else parse_signature(code, tokens)
            root = Branch("statement", 0, len(code), children)
    return _Reading(code, found.keyword, tokens, root)


def parse_lean(text: str) -> Tree:
    """The tree of the text's last declaration. What cannot be read gets a flat tree."""
    code, keyword, _, root = _read(text)
    if root is None:
        return flat_tree(text, [(token.start, token.end) for token in tokenize(code, 0, len(code))])
    return build_tree(root, find_parts(root, code, is_theorem=keyword == "theorem"))


def canonical(text: str) -> str:
    """A key that two statements share if they differ only in names, layout, proof and the form of binders."""
    code, keyword, tokens, root = _read(text)
    if keyword != "theorem" and (statement := read_statement(text)) and statement.body:
        code, keyword, tokens, root = _read(statement.text)  # the body may use the definition's own name
    return " ".join([keyword, *(spell_tree(root, code, tokens) if root else spell_tokens(tokens))])
