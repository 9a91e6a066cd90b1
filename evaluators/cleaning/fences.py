"""Code fences. markdown-it reads them, once each fence that a model glued to its text has a line."""

import functools
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

_KNOWN = r"(?i:lean ?[34]|lean|mizar|tptp|latex|tex|text|plaintext|markdown|md)\b"
_ATTRIBUTES = r"(?:[:,]\S*+| \{[^`]*+|(?: \w++=\S++)++)?"
# Tildes are also Lean's complement and TPTP's negation, so `~~~x` is no fence.
_FENCE = re.compile(
    rf"[ \t>]*+(?P<marker>`{{3,}}+|~{{3,}}+(?=[ \t]*+(?:$|{_KNOWN}|[a-z]{{2,}}+$)))[ \t]*+"
    rf"(?:\{{?\.?(?P<language>{_KNOWN}|[A-Za-z][\w+#-]{{0,20}}+)\}}?{_ATTRIBUTES})?[ \t]*+$"
)
_TICKS = re.compile(r"(`{3,}+)")
_LANGUAGE_THEN_CODE = re.compile(rf"[ \t]?({_KNOWN})[ \t]++(?=\S)")
_MARGIN = re.compile(r"([ \t>]*+)((?:[-*+]|\d{1,9}[.)]) ++)?")
_CODE = re.compile(r"[:=(;∀∃]|^(?:import|open) ")
_SENTENCE_END = re.compile(r"[A-Za-z]{2}[.!?]\Z")


@dataclass(frozen=True)
class Block:
    text: str
    language: str
    closed: bool
    """False if the reply ends inside it."""
    start: int
    end: int


def _is_bare(line: str) -> bool:
    return bool((fence := _FENCE.match(line)) and not fence["language"])


def _unglued(line: str, before_a_bare_fence: bool) -> Iterator[str]:
    """The line, cut at each run of backticks that is meant as a fence. Any other is a word of its sentence."""
    margin = _MARGIN.match(line)
    assert margin
    indent, parts = margin[1] + " " * len(margin[2] or ""), _TICKS.split(line[margin.end() :])
    held, opened = [margin[0], parts[0]], False
    for index in range(1, len(parts), 2):
        before, ticks, after = parts[index - 1 : index + 2]
        first, last = index == 1 and not before, index == len(parts) - 2
        fence, named = last and _FENCE.match(ticks + after), _LANGUAGE_THEN_CODE.match(after)
        if fence and fence["language"] and not opened and (first or not after[0].isspace()):
            ticks, after = ticks + after, ""
        elif named and not opened and (first or (_CODE.search(after) and (not last or ":" in before[-2:]))):
            ticks, after, opened = ticks + named[1], after[named.end() :], True
        elif opened or first:
            opened = not opened and not last
        else:
            touches = bool(before[-1:].strip(" \t(\"'“‘")) and not after[:1].isalnum()
            ends_line = fence and not after.strip() and (before.endswith(": ") or not before_a_bare_fence)
            if not (last and len(parts) == 3 and (touches or ends_line)):
                held += [ticks, after]
                continue
        if "".join(held[1:]).strip():
            yield "".join(held).rstrip()
        yield indent + ticks
        held = [indent, after.lstrip()]
    if "".join(held[1:]).strip():
        yield "".join(held)


def _lines(text: str) -> list[str]:
    lines: list[str] = []
    before_a_bare_fence = False
    for line in reversed(text.split("\n")):
        glued = "```" in line and not _FENCE.match(line)
        lines += reversed(list(_unglued(line, before_a_bare_fence))) if glued else [line]
        if "```" in line or _FENCE.match(line):
            before_a_bare_fence = _is_bare(line)
    return lines[::-1]


def _is_code(text: str) -> bool:
    return bool(_CODE.search(text)) and not text.endswith(":") and not _SENTENCE_END.search(text[-3:])


class _Fences:
    """The lines that are fences, and what markdown-it cannot know: which a model did not mean to open a block."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.at = {number: found for number, line in enumerate(lines) if (found := _FENCE.match(line))}
        self._openings: dict[str, list[int]] = {"": []}
        for number, found in self.at.items():
            for marker in ("", found["marker"]) if found["language"] else ():
                self._openings.setdefault(marker, []).append(number)
        self.cannot_open = set(self._unmeant(lines))
        self.strays: set[int] = set()

    def _unmeant(self, lines: Sequence[str]) -> Iterator[int]:
        """Bare fences that nothing would close, or that would take in the prose before a block."""
        numbers, fences = list(self.at), list(self.at.values())
        texts = ["\n".join(lines[a + 1 : b]).rstrip(" \t\n>*") for a, b in pairwise([-1, *numbers, len(lines)])]
        closers = 0  # how many in a row could each close the one before
        for index in reversed(range(len(numbers))):
            marker, last = fences[index]["marker"], index == len(numbers) - 1
            closes = not last and not fences[index + 1]["language"]
            closes = closes and fences[index + 1][0].count(">") == fences[index][0].count(">")
            closers = closers + 1 if closes and fences[index + 1]["marker"].startswith(marker) else 0
            before, inside = texts[index : index + 2]
            if not closers:
                meant = last and (before.endswith(":") or not (before or index))
            elif inside.endswith(":") or not inside:
                meant = False
            else:
                meant = closers % 2 == 1 or _is_code(inside) or not _is_code(texts[index + 2])
            if not meant and not fences[index]["language"]:
                yield numbers[index]

    def next_opening(self, line: int) -> list[int]:
        """A fence that names a language ends the block before it, unless that has other marks so as to hold it."""
        found = self.at[line]
        holds_fences = found["marker"] != "```" and found["language"] not in (None, "markdown", "md")
        openings = self._openings[found["marker"] if holds_fences else ""]
        index = bisect_right(openings, line)
        return openings[index : index + 1]


@functools.cache
def _markdown() -> "MarkdownIt":
    """With no rule for lists or indented code, a fence may have any indent, and its code less than that."""
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import fence

    def meant_fence(state: "StateBlock", line: int, stop: int, silent: bool) -> bool:
        fences: _Fences = state.env["fences"]
        if line in fences.cannot_open:
            fences.strays.add(line)
        elif line in fences.at:
            return fence(state, line, min([stop, *fences.next_opening(line)]), silent)
        return False

    def prose(state: "StateBlock", line: int, stop: int, silent: bool) -> bool:
        """A line at a time. It also ends a quote, whose lazy lines would take quadratic time."""
        state.line = state.line if silent else line + 1
        return True

    markdown = MarkdownIt("zero", {"maxNesting": 8}).enable(["fence", "blockquote"])
    markdown.block.ruler.at("fence", meant_fence)
    markdown.block.ruler.at("paragraph", prose, {"alt": ["blockquote"]})
    return markdown


def read_fences(text: str) -> tuple[str, tuple[Block, ...]]:
    """The text with each fence on a line of its own, and no stray fence or empty block; and the blocks in that."""
    if "```" not in text and "~~~" not in text:
        return text.strip(), ()
    lines, markdown = _lines(text), _markdown()
    fences = _Fences(lines)
    tokens: list[Token] = []
    markdown.block.parse("\n".join(lines) + "\n", markdown, {"fences": fences}, tokens)
    found = [
        (token.content, token.map[0], token.map[1]) for token in tokens if token.type == "fence" and token.map
    ]
    dropped = fences.strays.union(*(range(first, stop) for code, first, stop in found if not code.strip()))
    kept = ["" if number in dropped else f"{line}\n" for number, line in enumerate(lines)]
    whole = "".join(kept)
    text, places = whole.strip(), list(accumulate(map(len, kept), initial=len(whole.lstrip()) - len(whole)))
    return text, tuple(
        Block(
            code,
            (fences.at[first]["language"] or "").lower().replace(" ", ""),
            closed=stop < len(lines) or code.count("\n") < stop - first - 1,
            start=max(places[first], 0),
            end=min(places[stop] - 1, len(text)),
        )
        for code, first, stop in found
        if first not in dropped
    )
