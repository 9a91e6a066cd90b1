"""Reads a table of any layout as conversations, whose last answer is the `target`."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from data_pipeline.core.errors import InputError, some_of, suggest
from data_pipeline.core.example import Record
from data_pipeline.core.hashing import fingerprint
from data_pipeline.readers.chat import layouts
from data_pipeline.readers.chat.messages import Turn, holds_turns, read_history, read_turns
from data_pipeline.readers.chat.prompts import Prompt, prompt_of
from data_pipeline.readers.ids import with_unique_ids
from data_pipeline.readers.reader import Layout, LayoutReader, Read, Table, TableRow
from data_pipeline.readers.synthetic.pairs import generate_pairs
from data_pipeline.readers.tables import Cells, Column, as_text, object_rows
from data_pipeline.readers.tables.columns import EVERY_COLUMN, OWN, loose

HEAD_ROWS = 1000
"""So many rows show which columns a table has."""
SOURCE = "source"
"""In a template, the prompt's column, whatever its name."""
_ROLES = ("source", "target", "id", "split", "messages")
_NEXT_TURN = "\n\n[{}]\n"
_MAY_COME_LATER = {layouts.ALPACA: ("input", "history", "system"), layouts.TEXT: ()}


class Conversations(LayoutReader):
    """A record's `messages` are the role and the text of each turn before the answer. Plain text has none.

    Its `source` is free of the template and the system turn, so their wording moves no row to another split.
    """

    pools_folders = trains_on_valid = fills_splits = True
    roles = ("text", "system", "input", "history")
    synthetic = staticmethod(generate_pairs)

    def __init__(self, prompt: str | None = None) -> None:
        self.prompt = prompt

    @property
    def _template(self) -> Prompt | None:
        return None if self.prompt is None else prompt_of(self.prompt)

    @property
    def _asked(self) -> list[str]:
        return self._template.names if self._template else []

    def usual_column(self, role: str, option: str, names: Mapping[str, str | None]) -> Column:
        return Column(role, option, required=False)

    def keys(self, record: Record) -> tuple[int, int]:
        """Conversations leak into each other if they open with the same question."""
        opening = record["source"].partition(_NEXT_TURN.format("assistant"))[0]
        return fingerprint(opening), fingerprint(record["source"], record["target"])

    def read(self, name: str, read: Read, columns: Mapping[str, Column], known: Layout | None) -> Table:
        rows, layout = self._read(name, read, columns, known, answers=True)
        return Table(with_unique_ids(rows, _texts), layout)

    def read_inputs(self, name: str, read: Read, columns: Mapping[str, Column], known: Layout | None) -> Table:
        return self._read(name, read, columns, known, answers=False)

    def typed(self, place: str, cells: Cells, known: Layout | None) -> Cells:
        given = dict(cells)
        trained = known["columns"] if known else {}
        if SOURCE in given and SOURCE not in self._asked and self._asked and "messages" not in given:
            # The text is the column that the template still lacks.
            lacking = [name for name in self._asked if loose(name) not in map(loose, given)]
            own = [name for name in lacking if loose(name) == loose(trained.get(SOURCE, ""))] or lacking
            if len(own) != 1:
                fields = " ".join(f"--field {name}=VALUE" for name in self._asked)
                raise InputError(f"{place}: model.prompt has no one place for the text. Give it as {fields}.")
            given[own[0]] = given.pop(SOURCE)
        elif SOURCE in given:
            given[trained.get("text") or trained.get(SOURCE) or SOURCE] = given.pop(SOURCE)
        columns = {role: Column(role, f"--set data.columns.{role}=", False) for role in (*_ROLES, *self.roles)}
        table = self.read_inputs(
            place, lambda wanted: object_rows(place, [(place, given)], wanted), columns, known
        )
        found = table.layout["columns"] if table.layout else {}
        if "input" in trained and found.get(SOURCE) == trained["input"]:
            raise InputError(f"{place} has no {trained[SOURCE]!r} to go with its {trained['input']!r}.")
        used = [*found.values(), *self._asked]
        if unknown := [name for name in given if loose(name) not in map(loose, used)]:
            raise InputError(f"{place}: this run has no field {unknown[0]!r}. {suggest(unknown[0], used)}")
        return next(iter(table.rows)).cells

    def _read(
        self, name: str, read: Read, columns: Mapping[str, Column], known: Layout | None, answers: bool
    ) -> Table:
        named = [column.name for column in columns.values() if column.required]
        # These tell a header from a title above it.
        likely = [*layouts.USUAL_NAMES, *named, *self._asked, *(known["columns"].values() if known else ())]
        wanted = {own: Column(own, "", required=False) for own in map(loose, likely)} | EVERY_COLUMN
        first = list(itertools.islice(read(wanted), HEAD_ROWS))
        if not first:
            return Table([], None)
        head = [{key[len(OWN) :]: cell for key, cell in row.items() if key.startswith(OWN)} for _, row in first]
        self._check_names(first[0][0], list(dict.fromkeys(key for row in head for key in row)))
        chooser = layouts.Chooser(name, head, columns, self._asked, answers)
        layout = chooser.layout(known)
        found = layout["columns"]
        self._check_use(name, found)
        needed = ("messages", "text", "source", "target")
        wanted = {role: replace(columns[role], name=own, required=role in needed) for role, own in found.items()}
        # A dataset's splits are in no column, and a row of JSON may have keys that the first ones lack.
        for role in ("split", *_MAY_COME_LATER.get(layout["name"], ("system",))):
            if role in columns and role not in map(loose, chooser.names):
                wanted.setdefault(role, columns[role])
        in_order = [own for column in chooser.names for own in self._asked if loose(own) == loose(column)]
        wanted |= {OWN + own: Column(own, "", required=False) for own in in_order if own != SOURCE}
        return Table(self._rows(read(wanted), layout, in_order, answers), layout)

    def _check_names(self, place: str, names: Sequence[str]) -> None:
        if missing := [own for own in self._asked if own != SOURCE and loose(own) not in map(loose, names)]:
            raise InputError(
                f"{place} has no column {missing[0]!r}, which model.prompt names. "
                f"Its columns are: {some_of([repr(name[:60]) for name in names], 30)}. "
                "In a template that uses {{ COLUMN }}, single braces are only text."
            )

    def _check_use(self, name: str, found: Mapping[str, str]) -> None:
        if self._asked and "text" in found:
            raise InputError(f"{name} is read as plain text, which has no prompt. Set model.prompt=null.")
        for role in ("target", "messages"):
            if loose(found.get(role, "")) in map(loose, self._asked):
                raise InputError(
                    f"model.prompt names {found[role]!r}, which holds the answers of {name}, so it would give "
                    "them away. If they are in another column, name it with data.columns.target=NAME."
                )

    def _rows(
        self, placed: Iterator[tuple[str, Cells]], layout: Layout, asked: Sequence[str], answers: bool
    ) -> Iterator[TableRow]:
        for place, cells in placed:
            row = TableRow(place, {role: cells[role] for role in ("id", "split") if role in cells})
            if "text" in cells:
                text = as_text(cells["text"], place, "text")
                row.cells |= {"source": text, "target": text * answers, "messages": []}
                row.as_read, row.dropped = (text, text), "" if text.strip() else "empty text"
            else:
                self._converse(row, cells, layout, asked, answers)
            yield row

    def _converse(self, row: TableRow, cells: Cells, layout: Layout, asked: Sequence[str], answers: bool) -> None:
        place, found = row.place, layout["columns"]
        values = {name: _value(cells[OWN + name], place, name) for name in asked if OWN + name in cells}
        from_template = "\n\n".join(str(value) for value in values.values() if value != "")
        turns, target, asking = _turns(row, {"source": from_template} | cells, found, answers)
        spoken = [turn for turn in turns if turn.role != "system"]
        question = turns[asking].content
        # From the first question on, since many conversations open with the same greeting.
        opening, *later = itertools.dropwhile(lambda turn: turn.role != "user", spoken)
        row.as_read = opening.content, next((text for role, text in later if role == "assistant"), target)
        if self._template:
            own = [name for name in values if loose(name) == loose(found.get(SOURCE, SOURCE))]
            values |= dict.fromkeys([SOURCE, *(name for name in own if holds_turns(values[name]))], question)
            if not own and SOURCE not in self._asked:
                spoken[spoken.index(turns[asking])] = Turn("user", question := from_template)
            turns[asking] = Turn("user", self._template.fill(values, place))
        if (system := as_text(cells.get("system"), place, "system")).strip() and turns[0].role != "system":
            turns.insert(0, Turn("system", system))
        source = spoken[0].content + "".join(_NEXT_TURN.format(role) + text for role, text in spoken[1:])
        is_plain = turns == [Turn("user", source)]
        row.cells |= {"source": source if question.strip() else "", "target": target}
        row.cells["messages"] = None if is_plain else [text for turn in turns for text in turn]


def _texts(row: TableRow) -> list[str]:
    return [row.cells["source"], row.cells["target"], as_text(row.cells.get("split"), row.place, "split")]


def _value(cell: Any, place: str, name: str) -> Any:
    """A number is text, as in CSV, so that a template writes the same whatever the format."""
    return cell if isinstance(cell, list | dict | bool) else as_text(cell, place, name)


def _turns(row: TableRow, cells: Cells, found: Mapping[str, str], answers: bool) -> tuple[list[Turn], str, int]:
    """The turns before the last answer; that answer; and which turn is the question that a template wraps."""
    place, target = row.place, cells.get("target")
    if "messages" in cells:
        turns = read_turns(cells["messages"], place, found["messages"])
    elif holds_turns(cells["source"]) or holds_turns(target):
        turns = []
        for role, speaker in (("source", "user"), ("target", "assistant"))[: 1 + answers]:
            if holds_turns(cells[role]):
                turns += read_turns(cells[role], place, found[role])
            else:
                turns.append(Turn(speaker, as_text(cells[role], place, role)))
    else:
        texts = [as_text(cells.get(role), place, found.get(role, role)) for role in ("source", "input")]
        question = Turn("user", "\n\n".join(texts) if all(map(str.strip, texts)) else max(texts, key=str.strip))
        turns = [*read_history(cells.get("history"), place), question]
        return turns, as_text(target, place, found.get("target", "target")), len(turns) - 1
    roles, answer = [turn.role for turn in turns], ""
    if "user" not in roles:
        raise InputError(f"{place}: the conversation has no user turn.")
    asking = roles.index("user")
    if answers or roles[-1] == "assistant":
        last = max((at for at, role in enumerate(roles) if role == "assistant" and at > asking), default=None)
        if answers and (last is None or not turns[last].content.strip()):
            raise InputError(f"{place}: the conversation has no answer. Add an assistant turn, or remove the row.")
        if last is not None:
            row.notes += ["unanswered_turn"] * (last + 1 < len(turns))
            turns, answer = turns[:last], turns[last].content * answers
    return turns, answer, asking
