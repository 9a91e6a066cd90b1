"""The first step from a reply to its answer, whatever the language: without reasoning, and in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

from evaluators.cleaning.answer import Answer
from evaluators.cleaning.fences import Block, read_fences
from evaluators.cleaning.marks import has_marks, passages
from evaluators.results import Cause


@dataclass(frozen=True)
class Reply:
    text: str
    """Without reasoning, end tokens, tags around the answer and stray fences."""
    no_answer: Cause | None = None
    """With a cause, the text is empty."""
    blocks: tuple[Block, ...] = ()
    """The fenced blocks that hold anything. `start` and `end` are places in `text`, and take in the fences."""

    @property
    def prose(self) -> list[str]:
        """What stands before, between and after the blocks."""
        edges = [0, *(edge for block in self.blocks for edge in (block.start, block.end)), len(self.text)]
        return [self.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def read_passages(raw: str) -> Iterator[Reply]:
    """Each passage between reasoning or tags, from the last to the first; then the cause of having no more."""
    texts, cause = passages(raw.replace("\r\n", "\n"))
    for text, blocks in map(read_fences, reversed(texts)):
        if text:
            yield Reply(text, None, blocks)
    yield Reply("", cause)


def read_reply(raw: str) -> Reply:
    return next(read_passages(raw))


def clean_reply(raw: str) -> Answer:
    """For a language that has no step of its own: the last fenced block, or else all of the text."""
    reply = read_reply(raw)
    text = reply.blocks[-1].text.strip() if reply.blocks else reply.text
    return Answer(text, text, reply.no_answer)


def looks_like_a_reply(text: str) -> bool:
    return "```" in text or has_marks(text) or bool(read_fences(text)[1])
