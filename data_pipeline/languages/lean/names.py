"""The names that a piece of Lean 4 takes from outside itself."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from data_pipeline.languages.lean.scopes import resolve
from data_pipeline.languages.lean.tokens import Token, tokenize
from data_pipeline.languages.trees import MAX_CHARACTERS, Branch, Unreadable

MAX_PARTS = 32  # of a name or a namespace. Further ones are not told apart
Name = tuple[str, ...]
Parser = Callable[[str, list[Token]], list[Branch]]


class Uses(NamedTuple):
    names: tuple[Name, ...] = ()
    """Those that it does not bind."""
    fields: tuple[str, ...] = ()
    """What may be dot notation: the `f` of `x.f`, `(g x).f` and `x |>.f`."""

    def joined(self, *others: "Uses") -> "Uses":
        return Uses(*(tuple(item for part in parts for item in part) for parts in zip(self, *others, strict=True)))


def split_name(text: str) -> Name:
    return tuple(part.strip("«»") for part in re.findall(r"«[^«»]*+»|[^.]++", text)[:MAX_PARTS])


def _free_starts(root: Branch, code: str) -> set[int]:
    bindings, starts, waiting = resolve(root, code), set(), [root]
    while waiting:
        branch = waiting.pop()
        waiting += branch.children
        if branch.label in ("name", "number_type") and branch not in bindings:
            starts.add(branch.start)
    return starts


def uses_of(code: str, start: int, end: int, parse: Parser | None = None) -> Uses:
    """Where the text does not parse, every name counts: a helper must not be overlooked."""
    tokens = tokenize(code, start, end)
    free = {token.start for token in tokens}
    if parse and end - start <= MAX_CHARACTERS:
        with suppress(Unreadable):
            free = _free_starts(Branch("statement", start, end, parse(code, tokens)), code)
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
