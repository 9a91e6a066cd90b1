"""The first step from a reply to its answer, whatever the language: without reasoning, and in blocks."""

import re
from dataclasses import dataclass

_THOUGHT_START, _THOUGHT_END = (re.compile(f"<{end}(?:think|thinking|reasoning)>", re.I) for end in ("", "/"))
FENCE = re.compile(r"`{3,}+(?:[ \t]*+([\w+-]{1,20})[ \t\r]*+(?:\n|\Z)|(lean4?) )?")


@dataclass(frozen=True)
class Block:
    text: str
    language: str
    closed: bool
    start: int
    end: int


def without_thoughts(text: str) -> str:
    """The chat template may have opened the block, and a block that was cut off holds no answer."""
    first, *rest = _THOUGHT_END.split(text)
    if rest and (answer := _THOUGHT_START.split(rest[-1])[0].strip()):
        return answer
    before, *opened = _THOUGHT_START.split(first)
    return before.strip() if opened or not rest else ""


def fenced_blocks(text: str) -> list[Block]:
    fences, blocks = list(FENCE.finditer(text)), []
    for index in range(0, len(fences), 2):
        opening, closing = fences[index], fences[index + 1] if index + 1 < len(fences) else None
        stop = closing.start() if closing else len(text)
        end = stop + len(closing[0]) - len(closing[0].lstrip("`")) if closing else stop
        language = (opening[1] or opening[2] or "").lower()
        blocks.append(Block(text[opening.end() : stop], language, bool(closing), opening.start(), end))
    return blocks
