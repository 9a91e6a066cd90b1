"""The declaration in a Lean reply."""

import re

from data_pipeline.languages.lean_text import (
    Declaration,
    blank_comments,
    find_declaration,
    read_statement,
)
from evaluators.cleaning.answer import MOST_PASSES, Answer
from evaluators.cleaning.english import without_lead_in
from evaluators.cleaning.reply import read_reply

PLACEHOLDER = " := by sorry"
_CODE_SPAN = re.compile(r"`((?:theorem|lemma) [^`]*+)`")
_DEFINITION_SPAN = re.compile(r"`((?:(?:noncomputable )?(?:def|abbrev|instance)|structure|inductive) [^`]*+)`")

_KEYWORDS = ("example", "lemma", "theorem")  # from the least likely to be the answer
_KEYWORD = re.compile(rf"^[ \t]*+({'|'.join(_KEYWORDS)})(?![\w.'])", re.M)
_NAMES = re.compile(r"[\w.']++")
_HEADER = re.compile(r"\s*+(?:import|open|set_option|variable)\s")
_OPEN = re.compile(r"^[ \t]*+(open(?: scoped)?(?: [A-Z][\w.]*+)++)(?: in)?[ \t\r]*+$", re.M)
# What a model writes after a prompt that ends in `theorem`.
_NAME_FIRST = re.compile(r"(?=[\w.']{3,}+\s++[(\[{⦃:])[A-Za-z][A-Za-z0-9']*+[_.]\w")
_PROSE = re.compile(
    r"\n(?:\*\*|#++ |(?:This|Here|Note|The|Explanation|Let me|I hope)[ ,:']|[A-Z][a-z]++[ ,][^\n]*[.!?]\r?$)", re.M
)


def _definition(code: str, last: bool) -> Declaration | None:
    """The first, unless it is a helper of the last."""
    first, final = (find_declaration(code, last=at_end) for at_end in (False, True))
    if not (first and final):
        return None
    chosen = final if last or first.name in _NAMES.findall(code, final.signature_start, final.end) else first
    return None if chosen.keyword == "theorem" else chosen


def _declaration(text: str, last: bool) -> tuple[int, Answer] | None:
    """The theorem rather than its lemmas, examples or definitions, and its place in `_KEYWORDS`."""
    code, start = blank_comments(text), None
    starts = list(_KEYWORD.finditer(code))
    rank = max((_KEYWORDS.index(match[1]) for match in starts), default=-1)
    if starts:
        start = [match for match in starts if match[1] == _KEYWORDS[rank]][-1 if last else 0].start()
    elif _NAME_FIRST.match(text):
        text = f"theorem {text}"
    elif definition := _definition(code, last):
        start = len(code[: definition.start].rstrip(" \t"))
    if start is not None:
        prose = _PROSE.search(code, start)
        text, last = text[start : prose.start() if prose else None], False
    found = read_statement(text, last=last)
    if found and not found.body:
        found = read_statement(text.removesuffix(PLACEHOLDER), last=last)
    if not found or not (found.body or ":" in found.signature or found.signature.startswith(tuple("([{⦃"))):
        return None
    opens = dict.fromkeys(_OPEN.findall(code))
    return rank, Answer(found.content, "\n".join([*opens, with_placeholder(found.text)]))


def with_placeholder(statement: str) -> str:
    """A normal form as a file would have it."""
    found = find_declaration(statement, last=False)
    return statement + PLACEHOLDER * (not found or found.end == found.signature_end)


def _lean_pass(text: str) -> Answer:
    reply = read_reply(text)
    text, blocks = reply.text, reply.blocks
    # Of equals the last, since models correct themselves; but not one that was cut off before its proof.
    ranked = [
        ((block.closed or ":=" in block.text, found[0], index), found[1])
        for index, block in enumerate(blocks)
        if (found := _declaration(block.text, last=True))
    ]
    if ranked:
        return max(ranked, key=lambda entry: entry[0])[1]
    text, span = without_lead_in(text), _CODE_SPAN.search(text)
    span = span or (None if find_declaration(blank_comments(text)) else _DEFINITION_SPAN.search(text))
    # A file ends in its theorem. Other text may run on into problems that nobody set.
    if found := _declaration(span[1] if span else text, last=bool(_HEADER.match(text))):
        return found[1]
    rest = blocks[-1].text.strip() if blocks else text
    return Answer(rest, rest)


def clean_lean(raw: str) -> Answer:
    cleaned = Answer(raw.strip(), raw.strip())
    for _ in range(MOST_PASSES):
        if (again := _lean_pass(cleaned.scored)).scored == cleaned.scored:
            return cleaned
        cleaned = again
    return Answer(raw.strip(), raw.strip())
