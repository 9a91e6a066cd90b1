"""Which layout a table has, by the names of its columns and its first rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from data_pipeline.core.errors import InputError, some_of
from data_pipeline.readers.chat.messages import holds_turns
from data_pipeline.readers.lean.pairs import OTHER_NAMES
from data_pipeline.readers.reader import Layout, is_distinctive
from data_pipeline.readers.tables import Column
from data_pipeline.readers.tables.columns import choose, loose

PAIR, ALPACA, CONVERSATION, TEXT = "prompt and answer", "Alpaca", "conversation", "plain text"

_FORMAL = tuple(name for name in OTHER_NAMES["target"] if name != "text")
# Each settles a table by itself, in this order.
_SURE_PAIRS = (
    (("source",), ("target",)),
    (("prompt",), ("completion",)),
    (("instruction",), ("output", "response")),
)
# A table that has two of these is ambiguous.
_USUAL_PAIRS = (
    (("question",), ("answer",)),
    (("problem", "question"), ("solution",)),
    (("input",), ("output", "target")),
    (("prompt", "query", "question"), ("response",)),
    (("statement", "theorem"), ("proof",)),
    (OTHER_NAMES["source"], _FORMAL),
    (_FORMAL, ("formal_proof", "proof")),
)
PROMPTS = {name for names, _ in (*_SURE_PAIRS, *_USUAL_PAIRS[:-1]) for name in names} | {"inputs", "src"}
ANSWERS = {name for _, names in (*_SURE_PAIRS, *_USUAL_PAIRS) for name in names}
ANSWERS |= {"targets", "tgt", "label", "reference", "summary", "translation"}
CONVERSATIONS = ("messages", "conversations", "conversation")
BESIDE = {"id": ("id", *OTHER_NAMES["id"]), "split": ("split",), "system": ("system", "system_prompt")}
"""The roles that any layout may have, and their usual names."""
ABOUT_A_TEXT = {"meta", "metadata", "url", "title", "source", "date", "timestamp", "file", "path", "language"}
USUAL_NAMES = {*PROMPTS, *ANSWERS, *CONVERSATIONS, "id", "split"}
_ROW_NUMBERS = re.compile(r"index|idx|unnamed:_\d+|_index_level_\d+_")


class Chooser:
    """`columns` holds the recipe's roles: those that it names are required, and those set to null are absent.

    `asked` are the columns that `model.prompt` names. Without `answers` the table is input for `generate`.
    """

    def __init__(
        self,
        table: str,
        head: Sequence[Mapping[str, Any]],
        columns: Mapping[str, Column],
        asked: Iterable[str],
        answers: bool,
    ) -> None:
        self._table, self._head, self._columns, self._answers = table, head, columns, answers
        self.names = list(dict.fromkeys(name for row in head for name in row))
        named = {role: column for role, column in columns.items() if column.required}
        self._named = {role: self.names[index] for role, index in choose(table, self.names, named).items()}
        self._free = {loose(name): name for name in self.names if name not in self._named.values()}
        self._asked = set(map(loose, asked))

    def layout(self, known: Layout | None) -> Layout:
        """`known` is that of the run's other data, which a table with the same columns follows."""
        beside = {role: self._take(BESIDE[role][:1]) for role in ("id", "split") if role not in self._named}
        kind, roles = self._as_before(known) or self._as_conversation() or self._as_text() or self._as_pair()
        if kind == PAIR and loose(roles.get("source", "")) == "instruction":
            kind = ALPACA
        self._free = {key: name for key, name in self._free.items() if name not in roles.values()}
        if kind == ALPACA:
            roles = {"input": self._take(("input", "context")), "history": self._take(("history",))} | roles
        for role, names in BESIDE.items():
            beside[role] = beside.get(role) or self._take(names) * (kind != TEXT or role != "system")
        found = {role: name for role, name in (beside | roles | self._named).items() if role in self._columns}
        order = ("messages", "text", "source", "input", "target", "history", "system", "id", "split")
        layout = Layout(name=kind, columns={role: found[role] for role in order if found.get(role)})
        used = {*map(loose, layout["columns"].values()), *self._asked}
        if unused := [
            name for name in self.names if not (loose(name) in used or _ROW_NUMBERS.fullmatch(loose(name)))
        ]:
            layout["unused"] = unused
        return layout

    def _take(self, names: Iterable[str]) -> str:
        return next((self._free.pop(name) for name in names if name in self._free), "")

    def _as_before(self, known: Layout | None) -> tuple[str, dict[str, str]] | None:
        if not known or self._named.keys() & {"messages", "text", "source", "target"}:
            return None
        roles = {role: loose(name) for role, name in known["columns"].items() if self._answers or role != "target"}
        found = {role: self._free[name] for role, name in roles.items() if name in self._free}
        main = roles.keys() & {"messages", "text", "source", "target"}
        return (known["name"], found) if main and main <= found.keys() else None

    def _as_conversation(self) -> tuple[str, dict[str, str]] | None:
        if "messages" in self._named:
            self._refuse_beside("messages")
            return CONVERSATION, {}
        if "messages" not in self._columns or self._named.keys() & {"source", "target", "text"}:
            return None
        found = [self._free[name] for name in CONVERSATIONS if name in self._free]
        if not found and not (self._free.keys() & PROMPTS and self._free.keys() & ANSWERS):
            found = [name for name in self._free.values() if holds_turns(self._head[0].get(name))]
            if len(found) == 2 == len(self._unexplained()):
                return None
        if len(found) > 1:
            raise self._ambiguous(f"has conversations in {some_of(list(map(repr, found)))}")
        return (CONVERSATION, {"messages": found[0]}) if found else None

    def _as_text(self) -> tuple[str, dict[str, str]] | None:
        if "text" in self._named:
            self._refuse_beside("text")
            return TEXT, {}
        if not ("text" in self._free and "text" in self._columns and self._answers):
            return None
        others = self._unexplained().keys() - {"text", *ABOUT_A_TEXT, *BESIDE["id"]}
        if self._named.keys() & {"source", "target"} or self._asked or others & (PROMPTS | ANSWERS):
            return None
        if len(others) == 1:
            raise self._ambiguous(f"could be plain text, or have answers in {self._free[others.pop()]!r}")
        return TEXT, {"text": self._free["text"]}

    def _refuse_beside(self, role: str) -> None:
        if others := sorted(self._named.keys() & {"messages", "text", "source", "target"} - {role}):
            first, second = (self._columns[key].option.rstrip("=") for key in (role, others[0]))
            raise InputError(f"{first} and {second} belong to different layouts. Set only one of them.")

    def _unexplained(self) -> dict[str, str]:
        """The columns that could hold a prompt or an answer."""
        left = {key: name for key, name in self._free.items() if key not in BESIDE["system"]}
        left = {key: name for key, name in left.items() if not _ROW_NUMBERS.fullmatch(key)}
        unnamed = {key: name for key, name in left.items() if key not in BESIDE["id"]}
        wanted = len({"source", *["target"] * self._answers} - self._named.keys())
        return unnamed if len(unnamed) >= wanted else left

    def _as_pair(self) -> tuple[str, dict[str, str]]:
        source, target = (self._named.get(role) for role in ("source", "target"))
        if not (source or target):
            source, target = self._usual_pair()
        left = self._unexplained()
        # Beside other prompts, a column `source` says where a row comes from.
        prompts = [name for key, name in left.items() if key in PROMPTS - {"source"}] or [left.get("source", "")]
        if not source and len(prompts) == 1:
            source = prompts[0]
        rest = {key: name for key, name in left.items() if name != source and key not in self._asked}
        answers = [name for key, name in rest.items() if key in ANSWERS]
        if not target and len(answers) == 1:
            target = answers[0]
        unknown = [name for name in rest.values() if name != target]
        # The template's columns are the prompt, unless it asks which column is the source.
        needs = [not source and (not self._asked or "source" in self._asked), not target and self._answers]
        if any(needs):
            if len(unknown) != sum(needs):
                raise self._ambiguous("has no evident layout")
            if long := [name for name in unknown if is_distinctive(name)]:
                raise InputError(
                    f"{self._table} seems to have no header: {long[0][:60]!r} would name a column. "
                    "Add a first line such as prompt,completion."
                )
            source, target = unknown[0] if needs[0] else source, unknown[-1] if needs[1] else target
        return PAIR, {"source": source or "", "target": (target or "") * self._answers}

    def _usual_pair(self) -> tuple[str | None, str | None]:
        def present(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> list[tuple[str, str]]:
            firsts = (
                [next((self._free[name] for name in side if name in self._free), "") for side in pair]
                for pair in pairs
            )
            return [(source, target) for source, target in firsts if source and target]

        found = present(_SURE_PAIRS)[:1] or present(_USUAL_PAIRS)
        if len(found) > 1 and self._asked:
            found = [pair for pair in found if loose(pair[0]) in self._asked and loose(pair[1]) not in self._asked]
        if not self._answers:
            sources = {source for source, _ in found} or {self._free.get("instruction", "")}
            return sources.pop() if len(sources) == 1 else None, None
        if len(found) > 1:
            raise self._ambiguous(f"could be read as {' or '.join(f'{a!r} to {b!r}' for a, b in found)}")
        return found[0] if found else (None, None)

    def _ambiguous(self, what: str) -> InputError:
        key = self._columns["source"].option.removesuffix("source=")
        answer = f" and the answer with {key}target=NAME" * self._answers
        return InputError(
            f"{self._table} {what}. Its columns are: {some_of([repr(name[:60]) for name in self.names], 30)}. "
            f"Name the prompt with {key}source=NAME{answer}, a conversation with {key}messages=NAME, "
            f"or plain text with {key}text=NAME."
        )
