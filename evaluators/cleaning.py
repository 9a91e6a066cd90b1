"""The answer in what a chatty or reasoning model wrote. Every pattern is bounded, so time is linear."""

import re
from dataclasses import dataclass

from data_pipeline.languages.lean_text import (
    Declaration,
    blank_comments,
    doc_text,
    find_declaration,
    read_statement,
)

PLACEHOLDER = " := by sorry"
# Wrappers nest only so deep. A text that still changes after this many passes is left as it came.
MOST_PASSES = 8

_THOUGHT_START, _THOUGHT_END = (re.compile(f"<{end}(?:think|thinking|reasoning)>", re.I) for end in ("", "/"))
_FENCE = re.compile(r"`{3,}+(?:[ \t]*+([\w+-]{1,20})[ \t\r]*+(?:\n|\Z)|(lean4?) )?")
_CODE_SPAN = re.compile(r"`((?:theorem|lemma) [^`]*+)`")
_DEFINITION_SPAN = re.compile(r"`((?:(?:noncomputable )?(?:def|abbrev|instance)|structure|inductive) [^`]*+)`")

_KEYWORDS = ("example", "lemma", "theorem")  # from the least likely to be the answer
_KEYWORD = re.compile(rf"^[ \t]*+({'|'.join(_KEYWORDS)})(?![\w.'])", re.M)
_LEAN_FILE = re.compile(
    r"\s*+(?:import|open|theorem|lemma|noncomputable|def|abbrev|instance|structure|inductive)\s"
)
_NAMES = re.compile(r"[\w.']++")
_HEADER = re.compile(r"\s*+(?:import|open|set_option|variable)\s")
_OPEN = re.compile(r"^[ \t]*+(open(?: scoped)?(?: [A-Z][\w.]*+)++)(?: in)?[ \t\r]*+$", re.M)
# What a model writes after a prompt that ends in `theorem`.
_NAME_FIRST = re.compile(r"(?=[\w.']{3,}+\s++[(\[{⦃:])[A-Za-z][A-Za-z0-9']*+[_.]\w")
_PROSE = re.compile(
    r"\n(?:\*\*|#++ |(?:This|Here|Note|The|Explanation|Let me|I hope)[ ,:']|[A-Z][a-z]++[ ,][^\n]*[.!?]\r?$)", re.M
)

_MARK = r"[ \t>#*_]{0,12}+"
_ENDED = r"[*_]{0,3}+(?:[.:][*_]{0,3}+|[ \t\r]*+$)"
_ASSENT = r"(?:sure(?: thing)?|certainly|of course|absolutely|okay|ok|alright)[,.!]"
_IN_ENGLISH = r"(?:english|natural[ -]language|informal(?:ly)?|plain (?:words|language))"
_PHRASE = r"[^\n:$]{0,120}?"
_ANNOUNCEMENT = (
    rf"(?:(?:here(?: is|['’]s)|below is) (?!{_PHRASE}(?:breakdown|explanation|proof)){_PHRASE}"
    rf"\b(?:statement|translation|theorem|version|answer|code|formalization|{_IN_ENGLISH})\b{_PHRASE}(?::|\.$)"
    rf"|(?:the|this|an?|in|translated)\b{_PHRASE}\b(?:{_IN_ENGLISH}|translat(?:es|ed) (?:to|as))\b{_PHRASE}:"
    rf"|(?:{_IN_ENGLISH}|final)(?: (?:statement|translation|version|theorem|answer))?{_ENDED})[*_]{{0,3}}+"
)
_LABEL = (
    r"(?:(?:theorem|problem) statement|statement|translation|theorem|lemma|problem|answer|lean(?: ?4)?)"
    rf"(?: \([^()\n]{{0,60}}\))?{_ENDED}"
)
_LEAD_IN = re.compile(rf"(?:{_MARK}(?:{_ASSENT}|{_ANNOUNCEMENT}|{_LABEL}|-{{3,}}+$)\s*+){{1,8}}", re.I | re.M)
_LATE_LEAD_IN = re.compile(rf"^{_MARK}(?:{_ANNOUNCEMENT}|(?<=[*#])\s?{_LABEL}|(?<=# ){_LABEL})", re.I | re.M)
_MUSING = re.compile(r"\b(?:Lean|Let me|Let['’]s (?:break|analy[sz]e|translate)|I (?:will|need)|I['’]ll)\b")
_AFTERWORD = re.compile(
    rf"(?:^|(?<=[.$?] )){_MARK}(?:(?:Proof(?: [Ss]ketch)?|Solution){_ENDED}|\\begin\{{proof\}}"
    r"|\\(?:textbf|textit|emph)\{(?:Proof|Solution)[.:]?\}"
    r"|(?:Please l|L)et me know\b|(?:I h|H)ope (?:this|that) helps|Feel free to\b|Would you like\b"
    r"|If you (?:have any|need (?:any|more|further|help)|would like|['’]d like)\b)"
    rf"|^{_MARK}(?:(?:Explanation|Breakdown|(?<=\*\*)Notes?|(?<=# )Notes?){_ENDED}"
    r"|Here(?: is|['’]s) (?:a|an|the) (?:\w{1,20} )?(?:breakdown|explanation|proof)\b)",
    re.M,
)
_WRAPPED = re.compile(
    r'"([^"]*+)"|“([^“”]*+)”|\\begin\{(?:theorem|lemma|problem)\*?\}(.*)\\end\{[a-z*]{5,8}\}', re.S
)


@dataclass(frozen=True)
class Cleaned:
    scored: str
    """The signature, and a definition's body, so that neither the keyword nor a name earns anything."""
    statement: str
    """The declaration, under the text's own `open` lines. With no declaration, both are the text that is left."""


@dataclass(frozen=True)
class _Block:
    text: str
    language: str
    closed: bool
    start: int
    end: int


def _without_thoughts(text: str) -> str:
    """The chat template may have opened the block, and a block that was cut off holds no answer."""
    first, *rest = _THOUGHT_END.split(text)
    if rest and (answer := _THOUGHT_START.split(rest[-1])[0].strip()):
        return answer
    before, *opened = _THOUGHT_START.split(first)
    return before.strip() if opened or not rest else ""


def _blocks(text: str) -> list[_Block]:
    fences, blocks = list(_FENCE.finditer(text)), []
    for index in range(0, len(fences), 2):
        opening, closing = fences[index], fences[index + 1] if index + 1 < len(fences) else None
        stop = closing.start() if closing else len(text)
        end = stop + len(closing[0]) - len(closing[0].lstrip("`")) if closing else stop
        language = (opening[1] or opening[2] or "").lower()
        blocks.append(_Block(text[opening.end() : stop], language, bool(closing), opening.start(), end))
    return blocks


def _without_lead_in(text: str) -> str:
    found = _LEAD_IN.match(text)
    return text[found.end() if found else 0 :]


def _definition(code: str, last: bool) -> Declaration | None:
    """The first, unless it is a helper of the last."""
    first, final = (find_declaration(code, last=at_end) for at_end in (False, True))
    if not (first and final):
        return None
    chosen = final if last or first.name in _NAMES.findall(code, final.signature_start, final.end) else first
    return None if chosen.keyword == "theorem" else chosen


def _declaration(text: str, last: bool) -> tuple[int, Cleaned] | None:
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
    return rank, Cleaned(found.content, "\n".join([*opens, with_placeholder(found.text)]))


def with_placeholder(statement: str) -> str:
    """A normal form as a file would have it."""
    found = find_declaration(statement, last=False)
    return statement + PLACEHOLDER * (not found or found.end == found.signature_end)


def _lean_pass(text: str) -> Cleaned:
    text = _without_thoughts(text)
    blocks = [block for block in _blocks(text) if block.text.strip()]
    # Of equals the last, since models correct themselves; but not one that was cut off before its proof.
    ranked = [
        ((block.closed or ":=" in block.text, found[0], index), found[1])
        for index, block in enumerate(blocks)
        if (found := _declaration(block.text, last=True))
    ]
    if ranked:
        return max(ranked, key=lambda entry: entry[0])[1]
    text, span = _without_lead_in(text), _CODE_SPAN.search(text)
    span = span or (None if find_declaration(blank_comments(text)) else _DEFINITION_SPAN.search(text))
    # A file ends in its theorem. Other text may run on into problems that nobody set.
    if found := _declaration(span[1] if span else text, last=bool(_HEADER.match(text))):
        return found[1]
    rest = blocks[-1].text.strip() if blocks else _FENCE.sub("", text).strip()
    return Cleaned(rest, rest)


def clean_lean(raw: str) -> Cleaned:
    cleaned = Cleaned(raw.strip(), raw.strip())
    for _ in range(MOST_PASSES):
        if (again := _lean_pass(cleaned.scored)).scored == cleaned.scored:
            return cleaned
        cleaned = again
    return Cleaned(raw.strip(), raw.strip())


def _unfenced(text: str) -> str:
    """Without the Lean that the model repeated, unless that is all. A diagram in a statement keeps its fence."""
    blocks = _blocks(text)
    echoes = [block for block in blocks if _LEAN_FILE.match(block.text) and ":" in block.text]
    if echoes:
        edges = [0, *(edge for block in echoes for edge in (block.start, block.end)), len(text)]
        rest = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)).strip()
        return rest if _without_lead_in(rest) else echoes[-1].text.strip()
    if blocks and not _without_lead_in(before := text[: blocks[0].start].strip()):
        after = text[blocks[0].end :].strip()
        if before or blocks[0].language or not after or _AFTERWORD.match(after):
            return blocks[0].text.strip() or after
    return text


def _english_pass(text: str) -> str:
    text = _without_thoughts(text)
    if (late := _LATE_LEAD_IN.search(text)) and _MUSING.search(text, 0, late.start()):
        text = text[late.start() :] if _without_lead_in(text[late.start() :]) else text
    text = _unfenced(text)
    text = _without_lead_in(text) or text
    if afterword := _AFTERWORD.search(text, 1):
        text = text[: afterword.start()].rstrip().removesuffix("\n---").strip()
    if wrapped := _WRAPPED.fullmatch(text):
        return wrapped[wrapped.lastindex or 0].strip()
    if all(line.startswith(">") for line in text.split("\n")):
        return "\n".join(line[1:].strip() for line in text.split("\n")).strip()
    return doc_text(text.partition("-/")[0]) if text.startswith("/--") else text


def clean_english(raw: str) -> str:
    text = raw.strip()
    for _ in range(MOST_PASSES):
        if (again := _english_pass(text)) == text:
            return text
        text = again
    return raw.strip()
