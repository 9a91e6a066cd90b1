"""A conversation as tokens, by the model's chat template, or as plain text for a model that has none."""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.tokenization.tokenizer import CHAT_TEMPLATE, Tokenizer
from trainers.decoding.replies import Message

# Stands for a message while the template is filled in, so that no text can pass for a special token.
_SLOT = "\ue000{}\ue001"
# Some templates tell the date, and a run must read the same on any day.
_DATE = "01 Jan 2025"


class Frame(NamedTuple):
    """The tokens of a prompt on either side of a row's own text."""

    before: list[int]
    after: list[int]

    @property
    def size(self) -> int:
        return len(self.before) + len(self.after)


def frame(turns: list[Message], placeholder: str, tokenizer: Tokenizer, advice: str = "") -> Frame:
    """The last turn holds `placeholder` where the text goes. `advice` is for a template that refuses the turns."""
    opening, _, closing = turns[-1]["content"].partition(placeholder)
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
            f"The chat template of model.name refuses the prompt: {first_line(error)} {advice}".strip()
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


def stop_tokens(model: Any, frame: Frame, tokenizer: Tokenizer) -> set[int]:
    """Those that end the model's turn."""
    ends = model.generation_config.eos_token_id
    stops = {tokenizer.eos_id, *(ends if isinstance(ends, list) else [ends])} - {None}
    # A base model may end its turn as the chat template does, with a token that its own settings do not name.
    # In gpt-oss's format, which has channels, that token also ends the reasoning.
    if "<|channel|>" not in tokenizer.decode([sorted(tokenizer.special)], special=True)[0]:
        stops.update([token for token in frame.after if token in tokenizer.special][:1])
    return stops


@functools.lru_cache(maxsize=2)
def _library_tokenizer(folder: Path) -> Any:
    from transformers import TokenizersBackend

    return TokenizersBackend.from_pretrained(folder)
