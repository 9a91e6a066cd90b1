"""What stands around a source: the instruction, the shots, and the model's chat template."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.tokenization.tokenizer import CHAT_TEMPLATE, Tokenizer
from evaluators.cleaning import with_placeholder
from evaluators.metrics.options import DIRECTIONS, FORMALIZE
from trainers.firma.settings import SOURCE, Prompts

Message = dict[str, str]
Shot = Mapping[str, str]
"""A training pair: its `id`, `english` and `lean`."""

# Stands for a message while the template is filled in, so that no text can pass for a special token.
_SLOT = "\ue000{}\ue001"
# Some templates tell the date, and a run must read the same on any day.
_DATE = "01 Jan 2025"


class Frame(NamedTuple):
    before: list[int]
    after: list[int]

    @property
    def size(self) -> int:
        return len(self.before) + len(self.after)


def messages(prompts: Prompts, direction: str, shots: Sequence[Shot], source: str) -> list[Message]:
    """The conversation that asks for the translation of `source`."""
    turns = [("system", prompts.system)] if prompts.system else []
    instruction: str = getattr(prompts, direction)
    for shot in shots:
        english, lean = shot["english"], shot["lean"]
        given, answer = (english, with_placeholder(lean)) if direction == FORMALIZE else (lean, english)
        turns += [("user", instruction.replace(SOURCE, given)), ("assistant", answer)]
    turns.append(("user", instruction.replace(SOURCE, source)))
    return [{"role": role, "content": content} for role, content in turns]


def frames(prompts: Prompts, shots: Sequence[Shot], tokenizer: Tokenizer) -> dict[str, Frame]:
    return {direction: _frame(messages(prompts, direction, shots, SOURCE), tokenizer) for direction in DIRECTIONS}


def _frame(turns: list[Message], tokenizer: Tokenizer) -> Frame:
    opening, _, closing = turns[-1]["content"].partition(SOURCE)
    if not (tokenizer.folder / CHAT_TEMPLATE).exists():
        earlier = "".join(turn["content"] + ("\n" if turn["role"] == "user" else "\n\n") for turn in turns[:-1])
        before, after = tokenizer.encode([earlier + opening, closing + "\n"])
        return Frame(tokenizer.prefix + before, after)
    library = _library_tokenizer(tokenizer.folder)
    slots = [turn | {"content": _SLOT.format(index)} for index, turn in enumerate(turns)]
    try:
        filled = library.apply_chat_template(
            slots, tokenize=False, add_generation_prompt=True, enable_thinking=False, strftime_now=lambda _: _DATE
        )
    except Exception as error:
        raise InputError(
            f"The chat template of model.name refuses the prompt: {first_line(error)} "
            "If it has no system role, set model.prompts.system=null."
        ) from error
    head, found, tail = filled.partition(slots[-1]["content"])
    if not found:
        raise InputError("The chat template of model.name leaves out the user's message.")
    before = []
    for index, piece in enumerate(re.split(_SLOT.format(r"(\d+)"), head)):
        if index % 2:
            before += tokenizer.encode([turns[int(piece)]["content"]])[0]
        else:
            before += library.encode(piece, add_special_tokens=False)
    opened, closed = tokenizer.encode([opening, closing])
    return Frame(before + opened, closed + library.encode(tail, add_special_tokens=False))


@functools.lru_cache(maxsize=2)
def _library_tokenizer(folder: Path) -> Any:
    from transformers import TokenizersBackend

    return TokenizersBackend.from_pretrained(folder)
