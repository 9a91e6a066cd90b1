"""The first step from a reply to its answer, whatever the language: without reasoning, and in blocks."""

import re
from dataclasses import dataclass

from evaluators.cleaning.answer import Answer, Cause

_THOUGHT_START, _THOUGHT_END = (re.compile(f"<{end}(?:think|thinking|reasoning)>", re.I) for end in ("", "/"))
FENCE = re.compile(r"`{3,}+(?:[ \t]*+([\w+-]{1,20})[ \t\r]*+(?:\n|\Z)|(lean4?) )?")


@dataclass(frozen=True)
class Block:
    text: str
    language: str
    closed: bool
    start: int
    end: int


@dataclass(frozen=True)
class Reply:
    text: str
    """Without reasoning, end tokens and tags around the answer."""
    no_answer: Cause | None = None
    """With a cause, the text is empty."""
    blocks: tuple[Block, ...] = ()
    """The fenced blocks that hold anything. `start` and `end` are places in `text`, and take in the fences."""

    @property
    def prose(self) -> list[str]:
        """What stands before, between and after the blocks."""
        edges = [0, *(edge for block in self.blocks for edge in (block.start, block.end)), len(self.text)]
        return [self.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]

    @property
    def code_spans(self) -> list[str]:
        return [span for prose in self.prose for span in re.findall(r"`([^`]++)`", prose)]


def read_reply(raw: str) -> Reply:
    if not (text := without_thoughts(raw)):
        cut_off = _THOUGHT_START.search(_THOUGHT_END.split(raw)[-1])
        return Reply("", "reasoning_cut_off" if cut_off else "only_reasoning" if raw.strip() else "empty")
    return Reply(text, None, tuple(block for block in fenced_blocks(text) if block.text.strip()))


def clean_reply(raw: str) -> Answer:
    """For a language that has no step of its own: the last fenced block, or else all of the text."""
    reply = read_reply(raw)
    text = reply.blocks[-1].text.strip() if reply.blocks else reply.text
    return Answer(text, text, reply.no_answer)


def looks_like_a_reply(text: str) -> bool:
    return bool(_THOUGHT_START.search(text) or _THOUGHT_END.search(text) or FENCE.search(text))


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
