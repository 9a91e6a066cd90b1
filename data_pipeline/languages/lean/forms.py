"""A statement with what it needs of the commands before it, written out for a checker, a model or a metric."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import chain, groupby

from data_pipeline.languages.lean.commands import IMPORTS
from data_pipeline.languages.lean.context import MAX_COMMANDS, Context, is_instance
from data_pipeline.languages.lean.declarations import NAME, PLACEHOLDER, Declaration
from data_pipeline.languages.lean.files import VARIABLES, Entry, declared_variables, spell_binders
from data_pipeline.languages.lean.names import Name

# They declare nothing, and run nothing of the text's own.
_IDLE = IMPORTS | {"example", "#check", "#check_failure", "#print", "#reduce", "#synth", "#guard", "#guard_msgs"}
_RELATION = re.compile(r"(?<!:)=(?!>)|[≠≤≥∣∈∉↔∧∨¬∃⊆]| [<>] ")
_TACTIC = re.compile(r"\bby\b|\S\[")  # an index runs one


def _in_blocks(lines: Iterable[tuple[Entry, str]]) -> str:
    written = []
    for mutual, run in groupby(lines, key=lambda line: None if line[0].is_claim else line[0].mutual):
        texts = [text for _, text in run]
        written += texts if mutual is None else ["mutual", *texts, "end"]
    return "\n".join(written)


def _as_written(entry: Entry) -> str:
    """Without comments and a lemma's proof."""
    code = entry.code.rstrip() + PLACEHOLDER if entry.is_claim else entry.command.code
    return textwrap.dedent("\n".join(line.rstrip() for line in code.split("\n") if line.strip()))


def _without_idle(entries: Sequence[Entry]) -> list[Entry]:
    """Without what nothing after it can depend on. In doubt a command stays, for Lean to judge."""
    *before, statement = entries
    kept, words, opened, has_tactic = [statement], set[str](), set[str](), False
    has_lemmas, read = any(entry.is_claim for entry in before), 0
    for entry in reversed(before):
        command = entry.command
        for later in kept[read:] if has_lemmas else ():
            parts = {part for name in later.uses.names for part in name}
            words.update(parts, later.uses.fields)
            opened.update(parts if later.command.keyword in ("open", "export") else ())
            has_tactic |= bool(_TACTIC.search(later.code))
        read = len(kept)
        if command.keyword in _IDLE or (command.keyword in ("mutual", "end") and entry.mutual is not None):
            continue
        if command.ends_with_in and entry.until < kept[-1].index:
            continue
        if entry.is_claim and not (
            words.intersection(entry.name[-1:])
            or opened.intersection(entry.name[len(entry.namespace) : -1])
            or (has_tactic and "@[" in command.modifiers)
        ):
            continue
        kept.append(entry)
    return kept[::-1]


def _statement(entry: Entry, found: Declaration, is_name_taken: bool) -> str:
    kept = [word for word in entry.command.modifiers.split() if word in ("unsafe", "nonrec") and found.has_body]
    keyword = " ".join([*kept, found.keyword])
    # Lean opens the namespace of a dotted name, and there a definition may call itself by dot notation.
    namespace, dot, _ = re.sub(r"«[^«»]*+»\Z", NAME, found.name).rpartition(".")
    needs_name = found.has_body and (dot or entry.namespace or entry.mutual is not None)
    if found.name and (needs_name or is_name_taken):
        return found.written(f"{keyword} {found.name}{found.levels}")
    if entry.command.keyword == "example" and not _RELATION.search(found.conclusion):
        return found.written("example")  # it may ask for data, which a theorem cannot
    return found.written(f"{keyword} {namespace}{dot}{NAME}{found.levels}", renamed=True)


def _universes(entries: Iterable[Entry]) -> list[str]:
    return [word for entry in entries if entry.command.keyword == "universe" for word in entry.words]


def for_checker(entries: Sequence[Entry], statement: Declaration, header: Sequence[Entry]) -> str:
    """The last entry is the statement's."""
    given = set(_universes(header))  # Lean refuses a second declaration
    *before, last = (
        entry
        for entry in _without_idle(entries)
        if entry.command.keyword != "universe" or not given.issuperset(entry.words)
    )
    text = _statement(last, statement, any(entry.name[-1:] == (NAME,) for entry in before))
    lines = [
        (entry, _as_written(entry) + " in" * (entry.command.ends_with_in and entry.until < last.index))
        for entry in before
    ]
    return _in_blocks([*lines, (last, text + PLACEHOLDER * (not statement.has_body))])


def _spelt(name: Name) -> str:
    return ".".join(part if re.fullmatch(r"[\w'!?]+", part) else f"«{part}»" for part in name)


def _key(entry: Entry) -> str:
    """Equal for two commands that differ only in layout, comments and modifiers."""
    found = entry.declaration
    if found is None:
        return "".join([entry.command.keyword, *entry.command.rest.split()])
    return "".join(found.written("instance" if is_instance(entry) else f"{found.keyword} {found.name}").split())


class NormalForm:
    """The statement after the helpers that it needs. No section is left: each declaration binds its own variables.

    `as_lean` keeps what only Lean needs: lemmas, universes, `abbrev` and `noncomputable`.
    """

    def __init__(self, context: Context, header: Sequence[Entry], *, as_lean: bool) -> None:
        self.context, self.as_lean, self.statement = context, as_lean, context.statement
        variables = [declared_variables(entry) for entry in header if entry.command.keyword in VARIABLES]
        self.given = {variable.text for variable in chain(*variables)}.union(_universes(header))
        self.is_sorted = len(context.others) <= MAX_COMMANDS
        self.helpers = self._not_given(context.helpers(lemmas=as_lean), header) if self.is_sorted else []
        kept = {*self.helpers, self.statement} if self.helpers else set()
        self.links = {user: [link for link in context.needs(user).links if link.helper in kept] for user in kept}
        self.wrapper = self._wrapper()

    def _not_given(self, helpers: list[Entry], header: Sequence[Entry]) -> list[Entry]:
        """A helper that repeats the header's is left out, unless it rests on one that differs."""
        given, own = set(map(_key, header)), set[Entry]()
        for helper in helpers:
            if _key(helper) not in given or any(link.helper in own for link in self.context.needs(helper).links):
                own.add(helper)
        for helper in [helper for helper in helpers if helper in own][::-1]:  # siblings in `mutual` go together
            own.update(one for one in helpers if helper.mutual is not None and one.mutual == helper.mutual)
        return [helper for helper in helpers if helper in own]

    def _wrapper(self) -> Name:
        """The statement's namespace, if no name spells it out. Then it only wraps the text, and is left out."""
        wrapper, names = self.statement.namespace, {helper.name for helper in self.helpers}
        if any(name and wrapper + name in names for name in names):
            return ()
        for helper, unsaid in (link for links in self.links.values() for link in links):
            is_inside = helper.name[:-1][: len(wrapper)] == wrapper
            if helper.name and is_inside != (unsaid is not None and unsaid[: len(wrapper)] == wrapper):
                return ()
        return wrapper

    def _unwrapped(self, name: Name) -> Name:
        return name[len(self.wrapper) :] if name[: len(self.wrapper)] == self.wrapper else name

    def _keeps_its_name(self, entry: Entry) -> bool:
        if entry is self.statement and any(helper.name[-1:] == (NAME,) for helper in self.helpers):
            return True
        if entry is self.statement or entry.command.keyword == "instance":
            return any(link.helper is entry for links in self.links.values() for link in links)
        return True

    def _title(self, entry: Entry, found: Declaration) -> str:
        keyword, modifiers = found.keyword, entry.command.modifiers.split()
        name = _spelt(self._unwrapped(entry.name[:-1]) + entry.name[-1:]) if self._keeps_its_name(entry) else ""
        if entry is self.statement:
            return f"{keyword} {name or NAME}"
        if is_instance(entry):
            keyword = f"instance {found.priority}".strip()
        elif self.as_lean and entry.command.keyword == "abbrev":
            keyword = "abbrev"
        return "noncomputable " * (self.as_lean and "noncomputable" in modifiers) + f"{keyword} {name}".strip()

    def _declared(self, entry: Entry) -> str:
        found = entry.declaration
        if found is None:
            return " ".join([entry.command.keyword, *entry.command.rest.split()])
        title, variables = self._title(entry, found), []
        if self.is_sorted and self.context.holding(entry, *VARIABLES):
            variables = [one for one in self.context.needs(entry).variables if one.text not in self.given]
        binders, is_renamed = spell_binders(variables), entry is self.statement and not self._keeps_its_name(entry)
        # A recursive call leaves section variables out, so Lean would not take them as a definition's own.
        if binders and self.as_lean and found.has_body and entry.mutual is None:
            return f"variable {binders} in\n{found.written(title, renamed=is_renamed)}"
        text = found.written(f"{title} {binders}".strip(), renamed=is_renamed)
        is_open = not found.has_body and entry is not self.statement and found.keyword in ("def", "theorem")
        return text + PLACEHOLDER * is_open

    def _universes(self, text: str) -> list[str]:
        users, words = [*self.helpers, self.statement], set(re.findall(r"[\w']+", text))
        declared = _universes(self.context.others)
        declared += re.findall(r"[\w']+", " ".join(user.declaration.levels for user in users if user.declaration))
        return [level for level in dict.fromkeys(declared) if level in words - self.given]

    @property
    def text(self) -> str:
        lines, opened = list[tuple[Entry, str]](), set[Name]()
        for user in [*self.helpers, self.statement]:
            inside = user.name[:-1] if self._keeps_its_name(user) else ()
            opens = ""
            for _, unsaid in self.links.get(user, ()):
                namespace = self._unwrapped(unsaid or ())
                if namespace and namespace not in opened and inside[: len(unsaid or ())] != unsaid:
                    opened.add(namespace)
                    opens += f"open {_spelt(namespace)}\n"
            lines.append((user, opens + self._declared(user)))
        if not self.is_sorted:
            lines[:0] = [(entry, _as_written(entry)) for entry in self.context.others]
            return "\n".join(text for _, text in lines)
        text = _in_blocks(lines)
        levels = self._universes(text) if self.as_lean else []
        return f"universe {' '.join(levels)}\n" * bool(levels) + text
