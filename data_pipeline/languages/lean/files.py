"""Commands as Lean reads them in a file: the namespace of each, how long it holds, and its section variables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from data_pipeline.languages.lean.commands import CLOSERS, IDENTIFIER, NOTATIONS, OPENERS, TYPES, Command
from data_pipeline.languages.lean.declarations import Declaration, read_declaration
from data_pipeline.languages.lean.names import MAX_PARTS, Name, Uses, split_name, uses_of

VARIABLES = frozenset({"variable", "variables"})
SECTIONED = VARIABLES | {"open", "universe", "include", "omit", "set_option"}
_LOCAL = re.compile(r"(?<![\w.])local\b")
_MEMBER = re.compile(r"(?:\||\n|\bwhere\b)[^\S\n]*+([\w']++)")


@dataclass(eq=False)
class Entry:
    """A command in its file."""

    command: Command
    index: int
    namespace: Name
    until: int
    """The index of the last command for which it holds."""
    mutual: int | None
    """The index of the `mutual` that it stands in, or that it is or ends."""

    def holds_for(self, user: "Entry") -> bool:
        is_sibling = self.mutual is not None and self.mutual == user.mutual and self is not user
        return is_sibling or self.index < user.index <= self.until

    @cached_property
    def declaration(self) -> Declaration | None:
        return read_declaration(self.command)

    @property
    def code(self) -> str:
        """Without a proof."""
        return self.command.code[: self.declaration.end if self.declaration else None]

    @property
    def is_claim(self) -> bool:
        return self.declaration is not None and self.declaration.keyword == "theorem"

    @cached_property
    def name(self) -> Name:
        """In full, or empty."""
        own = split_name(self.declaration.name) if self.declaration else ()
        return own[1:] if own[:1] == ("_root_",) else own and self.namespace + own

    @property
    def members(self) -> list[Name]:
        """Constructors and fields."""
        if self.command.keyword not in TYPES or not self.declaration:
            return []
        return [(*self.name, word) for word in _MEMBER.findall(self.command.code, self.declaration.signature_end)]

    @cached_property
    def words(self) -> list[str]:
        return re.findall(IDENTIFIER, self.command.rest)

    @cached_property
    def uses(self) -> Uses:
        """A theorem's proof is not read."""
        code, start = self.command.code, self.command.keyword_end
        if found := self.declaration:
            return uses_of(code, found.signature_start, found.end, found.parsed_as)
        uses = uses_of(code, start, len(code))
        if self.command.keyword not in NOTATIONS:
            return uses
        arguments = uses_of(code, start, max(start, code.find("=>"))).names
        return uses._replace(names=tuple(set(uses.names).difference(arguments)))


@dataclass
class _Scope:
    namespace: Name
    mutual: int | None = None
    held: list[Entry] = field(default_factory=list)


def read_file(commands: Sequence[Command]) -> list[Entry]:
    entries, scopes, prefixes = [], [_Scope(())], list[Entry]()
    for index, command in enumerate(commands):
        keyword, scope = command.keyword, scopes[-1]
        entry = Entry(command, index, scope.namespace, len(commands), scope.mutual)
        entries.append(entry)
        if command.ends_with_in:
            prefixes.append(entry)
            continue
        if keyword in ("namespace", "section", "mutual"):
            entry.mutual = index if keyword == "mutual" else None
            for part in split_name(command.rest.strip()) or ("",):
                namespace = scopes[-1].namespace + (part,) * (keyword == "namespace")
                scopes.append(_Scope(namespace[:MAX_PARTS], entry.mutual))
            scopes[-1].held, prefixes = prefixes, []
        elif keyword == "end":
            for _ in range(min(len(split_name(command.rest.strip())) or 1, len(scopes) - 1)):
                prefixes += scopes.pop().held
        elif keyword in SECTIONED or _LOCAL.search(command.rest if keyword == "attribute" else command.modifiers):
            scope.held.append(entry)
        for ended in prefixes:
            ended.until = index
        prefixes = []
    return entries


@dataclass(frozen=True)
class Variable:
    """One name of a binder of `variable`, or an instance, which may have none."""

    place: tuple[int, int, int]  # of its command, its binder and its name
    brackets: str
    name: str
    rest: str  # from the colon; for an instance, all between the brackets
    uses: Uses
    needs: frozenset[tuple[int, int, int]] = frozenset()

    @property
    def text(self) -> str:
        return spell_binders([self])


def _binders(text: str) -> Iterator[str]:
    text, depth, start = " ".join(text.split()), 0, 0
    for index, character in enumerate(text):
        if character in OPENERS:
            start, depth = start if depth else index, depth + 1
        elif character in CLOSERS and depth:
            depth -= 1
            if not depth:
                yield text[start : index + 1]


def declared_variables(entry: Entry) -> Iterator[Variable]:
    for number, binder in enumerate(_binders(entry.command.rest)):
        brackets, inside = binder[0] + binder[-1], binder[1:-1].strip()
        uses = uses_of(f"{binder} : _", 0, len(binder) + len(" : _"), "theorem")
        names, colon, rest = inside.partition(":")
        if brackets == "[]":
            name = names.strip() if colon and len(names.split()) == 1 else ""
            yield Variable((entry.index, number, 0), brackets, name, inside, uses)
            continue
        for place, name in enumerate(names.split()):
            yield Variable((entry.index, number, place), brackets, name, f"{colon} {rest.strip()}".strip(), uses)


def spell_binders(variables: Iterable[Variable]) -> str:
    binders = []
    for (_, brackets, rest), run in groupby(variables, key=lambda one: (one.place[:2], one.brackets, one.rest)):
        names = [] if brackets == "[]" else [one.name for one in run]
        binders.append(brackets[0] + " ".join([*names, rest]).strip() + brackets[1])
    return " ".join(binders)


def included_variables(
    declared: Iterable[Variable], names: Iterable[Name], inclusions: Iterable[Entry]
) -> list[Variable]:
    """By Lean's rule: those named or included, those in their types, and the instances on no others."""
    variables, latest = dict[tuple[int, int, int], Variable](), dict[str, tuple[int, int, int]]()
    for variable in declared:
        if not variable.rest and variable.name in latest:  # `variable (α)` changes only the brackets
            place = latest[variable.name]
            variables[place] = replace(variables[place], brackets=variable.brackets)
            continue
        needs = frozenset(latest[name[0]] for name in variable.uses.names if name and name[0] in latest)
        variables[variable.place], latest[variable.name] = replace(variable, needs=needs), variable.place
    included, omitted = set[str](), set[str]()
    for entry in inclusions:
        given = {*re.sub(r"\[[^\]]*+\]", " ", entry.command.rest).split(), *_binders(entry.command.rest)}
        is_omit = entry.command.keyword == "omit"
        included, omitted = (included - given, omitted | given) if is_omit else (included | given, omitted - given)
    chosen = {latest[head] for head in included.union(name[0] for name in names if name) if head in latest}
    for variable in reversed(variables.values()):
        chosen |= variable.needs if variable.place in chosen else set()
    for variable in variables.values():
        if variable.brackets == "[]" and variable.needs <= chosen and not {variable.name, variable.text} & omitted:
            chosen.add(variable.place)
    return [variable for variable in variables.values() if variable.place in chosen]
