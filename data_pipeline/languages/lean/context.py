"""What a statement needs of the commands before it: its helpers, and its section variables."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from data_pipeline.languages.lean.commands import NOTATIONS, THEOREMS
from data_pipeline.languages.lean.files import VARIABLES, Entry, Variable, declared_variables, included_variables
from data_pipeline.languages.lean.names import Name, Uses, split_name, uses_of

MAX_COMMANDS = 500  # other than lemmas. Each helper is held against them all
_SYMBOLS = {"Nat": "ℕ", "Int": "ℤ", "Rat": "ℚ", "Real": "ℝ", "Complex": "ℂ", "Function": "→", "Prod": "×"}


class Link(NamedTuple):
    """A use of a helper."""

    helper: Entry
    unsaid: Name | None
    """The namespace that the use leaves out of the name. None for a notation, and for dot notation."""


class Needs(NamedTuple):
    variables: list[Variable]
    links: list[Link]


def _depth(link: Link) -> int:
    return len(link.unsaid or ())


def is_instance(entry: Entry) -> bool:
    command = entry.command
    attributes = command.rest.partition("]")[0] if command.keyword == "attribute" else command.modifiers
    return command.keyword.endswith("instance") or bool(re.search(r"\binstance\b", attributes))


def _signs(entry: Entry) -> list[re.Pattern[str]] | None:
    """For a command that gives a new way to write something, what shows that it is used."""
    keyword, rest = entry.command.keyword, entry.command.rest
    if keyword == "open" and "renaming" in entry.words:
        new_names = re.findall(r"(?:→|->)\s*([\w']+)", rest)
        return [re.compile("|".join(rf"\b{re.escape(name)}(?!\w)" for name in new_names))]
    if keyword == "alias":
        return [re.compile("|".join(re.findall(r"\w+", rest.partition(":=")[0])))]
    if keyword not in NOTATIONS:
        return None
    atoms = [atom.strip() for atom in re.findall(r'"([^"]*+)"', re.split(r'=>(?![^"\n]*" )', rest)[0])]
    return [re.compile(rf"\b{atom}\b" if atom.isalnum() else re.escape(atom)) for atom in atoms]


class Context:
    def __init__(self, entries: Sequence[Entry]) -> None:
        """The last entry is the statement."""
        *self.before, self.statement = entries
        self.others = [entry for entry in self.before if not entry.is_claim]
        self.named: dict[str, list[tuple[Name, Entry]]] = defaultdict(list)
        for entry in entries:
            for name in filter(None, [entry.name, *entry.members]):
                self.named[name[-1]].append((name, entry))
        self._needs: dict[Entry, Needs] = {}

    @cached_property
    def _variables(self) -> dict[Entry, list[Variable]]:
        return {one: list(declared_variables(one)) for one in self.others if one.command.keyword in VARIABLES}

    @cached_property
    def _notations(self) -> dict[Entry, list[re.Pattern[str]]]:
        return {entry: signs for entry in self.others if (signs := _signs(entry)) is not None}

    def holding(self, user: Entry, *keywords: str) -> list[Entry]:
        return [entry for entry in self.others if entry.command.keyword in keywords and entry.holds_for(user)]

    def _links(self, user: Entry, uses: Uses) -> Iterator[Link]:
        opened = {split_name(word) for entry in self.holding(user, "open", "export") for word in entry.words}
        opened |= {split_name(word) for word in user.words} if user.command.keyword == "open" else set()
        inside = {user.namespace[:length] for length in range(len(user.namespace) + 1)}
        inside |= {user.name[:length] for length in range(len(user.name))}
        for use in dict.fromkeys(uses.names):
            use = use[use[:1] == ("_root_",) :]
            for length, last in enumerate(use, start=1):
                links = [
                    Link(helper, name[:-length])
                    for name, helper in self.named.get(last, ())
                    if name[-length:] == use[:length] and helper.holds_for(user)
                ]
                # The innermost namespace hides the others.
                yield from sorted((link for link in links if link.unsaid in inside), key=_depth)[-1:]
                for link in links:
                    endings = ((link.unsaid or ())[start:] for start in range(_depth(link)))
                    if link.unsaid not in inside and not opened.isdisjoint(endings):
                        yield link
        for field in dict.fromkeys(uses.fields):
            for name, helper in self.named.get(field, ()):
                # `x.f` can be `T.f x` only if `f` takes a `T`.
                owner = name[-2] if name == helper.name and len(name) > 1 else None
                takes_it = owner and (owner in helper.words or _SYMBOLS.get(owner, "\0") in helper.command.code)
                if helper.holds_for(user) and (takes_it or (owner and self._has_variable_of(helper, owner))):
                    yield Link(helper, None)

    def _has_variable_of(self, helper: Entry, owner: str) -> bool:
        return any(owner in entry.words for entry in self.holding(helper, *VARIABLES))

    def _notations_in(self, code: str, user: Entry) -> list[Entry]:
        holding = (entry for entry in self._notations if entry.holds_for(user))
        return [entry for entry in holding if all(sign.search(code) for sign in self._notations[entry])]

    def needs(self, user: Entry) -> Needs:
        if user not in self._needs:
            self._needs[user] = self._find_needs(user)
        return self._needs[user]

    def _find_needs(self, user: Entry) -> Needs:
        notations = self._notations_in(user.code, user)
        sections = self.holding(user, *VARIABLES) if user.declaration else []
        variables = included_variables(
            (variable for entry in sections for variable in self._variables[entry]),
            user.uses.joined(*(entry.uses for entry in notations)).names,
            self.holding(user, "include", "omit") if user.is_claim else (),
        )
        binders = " ".join(variable.text for variable in variables)
        notations += self._notations_in(binders, user)
        own = {variable.name for variable in variables}
        uses = user.uses.joined(*(variable.uses for variable in variables))
        uses = uses._replace(names=tuple(name for name in uses.names if name and name[0] not in own))
        return Needs(variables, [*self._links(user, uses), *(Link(entry, None) for entry in notations)])

    def types_of(self, instance: Entry) -> set[Entry]:
        """The helpers that an instance is about."""
        found, uses = instance.declaration, instance.uses
        if found:
            uses = uses_of(instance.command.code, found.signature_start, found.signature_end)
        return {link.helper for link in self._links(instance, uses) if not link.helper.is_claim}

    def _applies(self, instance: Entry, needed: set[Entry], types: set[Entry]) -> bool:
        """No statement names the instances that it uses. So each counts, unless it is about an unused helper."""
        holds = any(map(instance.holds_for, needed))
        return holds and (bool(types) if instance.command.keyword == "attribute" else types <= needed)

    def helpers(self, *, lemmas: bool) -> list[Entry]:
        """In the order of the file."""
        if not self.others and not (lemmas and self.before):
            return []
        needed, waiting = {self.statement}, [self.statement]
        instances = {entry: self.types_of(entry) for entry in self.others if is_instance(entry)}
        while waiting:
            for helper, _ in self.needs(waiting.pop()).links:
                if helper not in needed and (lemmas or helper.command.keyword not in THEOREMS):
                    needed.add(helper)
                    waiting.append(helper)
            if not waiting:
                waiting = [one for one in instances.keys() - needed if self._applies(one, needed, instances[one])]
                needed.update(waiting)
        return [entry for entry in self.before if entry in needed]
