"""Finds the statement in a cell of Lean 4 text, which may be broken or cut off."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from data_pipeline.languages.lean.commands import (
    DEFINITIONS,
    LITERAL,
    PROSE,
    THEOREMS,
    Command,
    comment_end,
    split_commands,
)
from data_pipeline.languages.lean.context import Context
from data_pipeline.languages.lean.declarations import NAME, Declaration, read_declaration
from data_pipeline.languages.lean.files import Entry, read_file
from data_pipeline.languages.lean.forms import NormalForm, for_checker

_RANKS = {"example": 1} | dict.fromkeys(DEFINITIONS, 2) | dict.fromkeys(THEOREMS, 4)
_UNPROVED_EXAMPLE = 3
_UNPROVED = re.compile(r"(?::=|(?<![\w.'])(?:by|sorry|admit))\Z")
_COMMENT_START = re.compile(rf"{LITERAL}|//|(?P<line>--[^\n]*)|(?P<block>/-)")


def comment_spans(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while match := _COMMENT_START.search(text, position):
        position = comment_end(text, match.end()) if match["block"] else match.end()
        if match.lastgroup:
            yield match.start(), position


def _between_comments(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    for start, end in comment_spans(text):
        yield text[position:start], text[start:end]
        position = end
    yield text[position:], ""


def without_comments(text: str) -> str:
    """The text less its comments. A block comment leaves a space, since it parts two tokens."""
    return "".join(code + " " * comment.startswith("/-") for code, comment in _between_comments(text))


def blank_comments(text: str) -> str:
    """The text with spaces for its comments, so that offsets and columns stay."""
    return "".join(code + re.sub(r"[^\n]", " ", comment) for code, comment in _between_comments(text))


def doc_text(text: str) -> str:
    """What stands inside `/-- ... -/`. Text with no such wrapper is only stripped."""
    text = text.strip()
    if text.startswith("/-"):
        text = text.removesuffix("-/").removeprefix("/-").removeprefix("-")
    return text.strip()


def rank(declaration: Declaration) -> tuple[bool, int]:
    """A theorem is the statement rather than a definition, and that rather than an example of its use.

    An example with no proof shows no use, but sets a problem.
    """
    code = declaration.command.code
    if declaration.command.keyword == "example" and (":=" not in code or _UNPROVED.search(code[-8:])):
        return declaration.says_something, _UNPROVED_EXAMPLE
    return declaration.says_something, _RANKS[declaration.command.keyword]


def find_declaration(commands: Iterable[Command]) -> Declaration | None:
    """The last of the highest rank."""
    found = [read_declaration(command) for command in commands if command.keyword in _RANKS]
    return max(filter(None, reversed(found)), key=rank, default=None)


def file_ending_in(declaration: Declaration, commands: Iterable[Command]) -> list[Entry]:
    """The commands up to the declaration. One whose name is declared again was a draft, and is left out."""
    kept = []
    for command in commands:
        kept += [command] * (command.keyword != PROSE)
        if command is declaration.command:
            break
    entries = read_file(kept)
    latest = {entry.name: entry for entry in entries}
    return [entry for entry in entries if not entry.name or latest[entry.name] is entry]


@lru_cache(maxsize=256)
def _given(header: str) -> list[Entry]:
    return read_file(split_commands(header))


class LeanStatement:
    """A declaration among its commands. What `header` declares is given, and so is no part of the statement."""

    def __init__(self, declaration: Declaration, commands: Sequence[Command], header: str = "") -> None:
        self.declaration, self.commands, self._header = declaration, commands, header
        self.entries = file_ending_in(declaration, commands)

    @cached_property
    def context(self) -> Context:
        return Context(self.entries)

    @cached_property
    def text(self) -> str:
        """The normal form, in which the name tells nothing. Helpers stand before it."""
        return NormalForm(self.context, _given(self._header), as_lean=True).text

    @cached_property
    def content(self) -> str:
        """All that it says. Unless helpers stand before it, it has no keyword or name."""
        text = NormalForm(self.context, _given(self._header), as_lean=False).text
        return re.sub(rf"\A{self.declaration.keyword} {NAME}(?!\S)\s*", "", text)

    @property
    def file(self) -> str:
        """For a checker: with every command that could bear on it, and a placeholder for its proof."""
        return for_checker(self.entries, self.declaration, _given(self._header))

    @property
    def doc(self) -> str:
        return doc_text(self.declaration.command.doc)


def read_statement(text: str, header: str = "") -> LeanStatement | None:
    """The last theorem of the text, or else the last declaration of the highest `rank`."""
    commands = split_commands(text)
    found = find_declaration(commands)
    return LeanStatement(found, commands, header) if found else None
