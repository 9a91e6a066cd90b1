"""The names that a piece of Lean 4 takes from outside itself."""

import re
from typing import NamedTuple

from data_pipeline.languages.lean.grammar import parse_declaration
from data_pipeline.languages.lean.scopes import resolve
from data_pipeline.languages.lean.tokens import tokenize
from data_pipeline.languages.trees import MAX_CHARACTERS

MAX_PARTS = 32  # of a name or a namespace. Further ones are not told apart
Name = tuple[str, ...]


class Uses(NamedTuple):
    names: tuple[Name, ...] = ()
    """Those that it does not bind."""
    fields: tuple[str, ...] = ()
    """What may be dot notation: the `f` of `x.f`, `(g x).f` and `x |>.f`."""

    def joined(self, *others: "Uses") -> "Uses":
        return Uses(*(tuple(item for part in parts for item in part) for parts in zip(self, *others, strict=True)))


def split_name(text: str) -> Name:
    return tuple(part.strip("«»") for part in re.findall(r"«[^«»]*+»|[^.]++", text)[:MAX_PARTS])


def uses_of(code: str, start: int, end: int, parsed_as: str | None = None) -> Uses:
    """Where the text does not parse, every name counts: a helper must not be overlooked."""
    tokens = tokenize(code, start, end)
    free = {token.start for token in tokens}
    if parsed_as and end - start <= MAX_CHARACTERS and (root := parse_declaration(code, tokens, parsed_as)):
        bound = resolve(root, code)
        free = {leaf.start for leaf in root.walk() if leaf.label in ("name", "number_type") and leaf not in bound}
    names, fields = [], list[str]()
    for index, token in enumerate(tokens):
        name = split_name(code[token.start : token.end])
        if token.kind == "field" or (token.kind == "name" and index and tokens[index - 1].text == "|>."):
            fields += name
        elif token.kind == "name" and name:
            spellings = [name, (f"{name[0]}!",)] if code.startswith("!", token.end) else [name]  # `n!` is either
            names += spellings * (token.start in free)
            fields += name[1:]
    return Uses(tuple(names), tuple(fields))
