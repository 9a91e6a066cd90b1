"""A cell as the turns of a conversation: in OpenAI's form or ShareGPT's, or as the text that spells either."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from data_pipeline.core.errors import InputError
from data_pipeline.readers.tables import as_text
from data_pipeline.readers.tables.json_tables import parse_json

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant"),
}
_SPELT_TURNS = re.compile(r"""\s*+\[\s*+\{\s*+["'](?:role|content|from|value)["']""")
_PRINTED_LIST = re.compile(r"\s*+\[\s*+(?:\{\s*+'|[\[(])")
_NOT_PYTHON = ValueError, TypeError, SyntaxError, MemoryError, RecursionError


class Turn(NamedTuple):
    role: str
    content: str


def holds_turns(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_SPELT_TURNS.match(cell))
    first = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(first, dict) and ({"role", "content"} <= first.keys() or {"from", "value"} <= first.keys())


def _parsed(cell: Any, place: str) -> Any:
    """CSV and Excel hold a list as JSON, or as pandas prints it."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list | dict) else as_text(cell, place, "the cell") or []
    try:
        return parse_json(cell, place) if cell.strip() else []
    except InputError:
        # Only what `repr` wrote: to Python, the `\f` of a typed "\frac" would be a form feed.
        if _PRINTED_LIST.match(cell) and not re.search(r"\\[abfv]", cell.replace("\\\\", "")):
            with suppress(*_NOT_PYTHON), warnings.catch_warnings(action="error"):
                return ast.literal_eval(cell.strip().replace("}\n {", "}, {"))  # NumPy writes no commas
        raise


def read_turns(cell: Any, place: str, column: str) -> list[Turn]:
    value = _parsed(cell, f"{place}, {column}")
    if isinstance(value, dict):
        # `datasets` can store a list of messages as a list for each of their fields.
        lists = [field for field in value.values() if isinstance(field, list)]
        is_by_field = len(lists) == len(value) and len(set(map(len, lists))) == 1
        value = (
            [dict(zip(value, own, strict=True)) for own in zip(*lists, strict=True)] if is_by_field else [value]
        )
    if not isinstance(value, list):
        raise InputError(f"{place}: {column} must be a list of messages, not {str(value)[:40]!r}.")
    return [_turn(message, f"{place}, message {number}") for number, message in enumerate(value, start=1)]


def _turn(message: Any, place: str) -> Turn:
    fields = message if isinstance(message, dict) else {}
    who, what = ("role", "content") if fields.get("role") is not None else ("from", "value")
    if fields.get("tool_calls") or fields.get("function_call"):
        raise InputError(f"{place} calls a tool. Only the text of system, user and assistant turns is read.")
    if who not in fields or what not in fields:
        raise InputError(f"{place} must have `role` and `content`, or `from` and `value`: {str(message)[:60]}")
    if not (role := ROLES.get(str(fields[who]).strip().casefold())):
        raise InputError(f"{place}: unknown role {str(fields[who])[:40]!r}. The roles are {', '.join(ROLES)}.")
    if role == "assistant" and fields.get("weight") == 0:
        raise InputError(f"{place} has weight 0, but every answer is trained on. Remove the weight, or the row.")
    content = _content(fields[what], place)
    if reasoning := as_text(fields.get("reasoning_content") or fields.get("thinking"), place, "the reasoning"):
        content = f"<think>\n{reasoning.strip()}\n</think>\n\n{content}"
    return Turn(role, content)


def _content(value: Any, place: str) -> str:
    texts = []
    for part in value if isinstance(value, list) else [value]:
        if isinstance(part, dict):
            if part.get("type", "text") not in ("text", "input_text", "output_text") or "text" not in part:
                raise InputError(f"{place} has a part of type {str(part.get('type'))[:40]!r}. Only text is read.")
            part = part["text"]
        texts.append(as_text(part, place, "the content"))
    return "".join(texts)


def read_history(cell: Any, place: str) -> list[Turn]:
    """Alpaca's earlier exchanges: a list of pairs of texts."""
    pairs = _parsed(cell, f"{place}, history")
    if not (isinstance(pairs, list) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)):
        raise InputError(f'{place}: history must be a list of ["question", "answer"], not {str(cell)[:40]!r}.')
    return [
        Turn(role, as_text(text, place, "history"))
        for pair in pairs
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
