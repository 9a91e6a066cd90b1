"""A conversation as tokens, by the model's chat template, or as plain text for a model that has none."""

import bisect
import functools
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from data_pipeline.core.errors import InputError, first_line
from data_pipeline.tokenization.tokenizer import CHAT_TEMPLATE, Tokenizer
from trainers.decoding.replies import Message

# Stands for a message while the template is filled in, so that no text can pass for a special token.
_SLOT = "\ue000{}\ue001"
# Some templates tell the date, and a run must read the same on any day.
_DATE = "01 Jan 2025"
# Unicode's noncharacters, which it sets aside for such use. They break a special token's name in a message, and
# show where the template puts an answer.
_BREAK, _START, _END = "\ufdd0", "\ufdd1", "\ufdd2"
_MARKS = re.compile(f"[{_BREAK}{_START}{_END}]")
THINKING_START, THINKING_END = "<think>", "</think>"
_LEFT_OUT = "The chat template of model.name leaves out the user's message."

_PLAIN = (
    "{{ PREFIX }}{% for message in messages %}{{ message['content'] }}"
    "{% if message['role'] == 'assistant' %}{{ EOS }}{% elif message['role'] == 'user' %}{{ '\\n' }}"
    "{% else %}{{ '\\n\\n' }}{% endif %}{% endfor %}"
)
_PLAIN_FOR_ENCODER = "{{ PREFIX }}{{ messages | map(attribute='content') | join('\\n\\n') }}{{ SUFFIX }}"
_FIXED_DATE = "{% macro strftime_now(format) %}" + _DATE + "{% endmacro %}"
_THINKING = "{% set enable_thinking = enable_thinking | default(VALUE) %}"
_SYSTEM_IN_FIRST_TURN = (
    "{% if messages[0]['role'] == 'system' %}{% set messages = [{'role': messages[1]['role'], "
    "'content': messages[0]['content'] ~ '\\n\\n' ~ messages[1]['content']}] + messages[2:] %}{% endif %}"
)


class Encoded(NamedTuple):
    prompt: list[int]
    answer: list[int]
    """With the token that ends the turn."""
    scored: list[int]
    """The start and the end of each earlier answer in `prompt`."""


def prompt_tokens(turns: Sequence[Message], tokenizer: Tokenizer) -> list[int]:
    """Those of `apply_chat_template` with `add_generation_prompt`, except that a message is only ever text."""
    chat = _chat_of(tokenizer)
    return chat.tokens(chat.render(chat.escaped(turns), asks=True))[0]


def encode(turns: Sequence[Message], answer: str, tokenizer: Tokenizer) -> Encoded:
    """The `prompt_tokens` of the turns, and what the model should write after them."""
    chat = _chat_of(tokenizer)
    *turns, last = chat.escaped([*turns, {"role": "assistant", "content": answer}])
    text = chat.render(turns, asks=True)
    prompt, spans = chat.tokens(text)
    if is_encoder_decoder(tokenizer):
        end = tokenizer.suffix + [tokenizer.eos_id] * (tokenizer.eos_id not in tokenizer.suffix)
        return Encoded(prompt, tokenizer.prefix + chat.tokens(last["content"])[0] + end, [])
    return Encoded(prompt, chat.answer(turns, last, text), list(chat.earlier_answers(turns, text, prompt, spans)))


def stop_tokens(tokenizer: Tokenizer) -> set[int]:
    """All that end the model's turn."""
    return {tokenizer.eos_id, *tokenizer.model.eos_ids, end_of_turn(tokenizer)}


def end_of_turn(tokenizer: Tokenizer) -> int:
    """The one that ends an answer in training."""
    return tokenizer.eos_id if is_encoder_decoder(tokenizer) else _chat_of(tokenizer).end_of_turn


def is_encoder_decoder(tokenizer: Tokenizer) -> bool:
    return tokenizer.model.encoder_decoder


def chat_template(tokenizer: Tokenizer) -> str:
    """The template by which `apply_chat_template` gives `prompt_tokens`, with no further arguments.

    It is the plain format for a model with none. A model's own gets a fixed date, the run's choice of thinking,
    and, if it has no system role, the system turn at the top of the first message.
    """
    return _chat_of(tokenizer).template


class _Chat:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self._library = tokenizer, _library_tokenizer(tokenizer.folder)
        self._special = {tokenizer.added[token]: token for token in tokenizer.special}
        names = "|".join(map(re.escape, sorted(self._special, key=len, reverse=True))) or "(?!)"
        self._special_name, self._its_start = re.compile(f"({names})"), re.compile(f"(?={names})(.)", re.DOTALL)
        if (file := tokenizer.folder / CHAT_TEMPLATE).exists():
            self.template = file.read_text(encoding="utf-8")
            self.template = self._preamble() + self.template
        else:
            self.template = self._plain()

    def _plain(self) -> str:
        tokenizer = self.tokenizer
        around = {"PREFIX": tokenizer.prefix, "SUFFIX": tokenizer.suffix, "EOS": [tokenizer.eos_id]}
        return re.sub(
            "|".join(around),
            lambda name: json.dumps("".join(tokenizer.names(around[name[0]])), ensure_ascii=False),
            _PLAIN_FOR_ENCODER if is_encoder_decoder(tokenizer) else _PLAIN,
        )

    def _preamble(self) -> str:
        if _START not in self.render(_turns(user=_START), asks=True):
            raise InputError(f"{_LEFT_OUT} Set model.chat_format=plain.")
        try:
            has_system = _START in self.render(_turns(system=_START, user="?"), asks=True)
        except InputError:
            has_system = False
        thinking = self.tokenizer.model.thinking
        return (
            _FIXED_DATE * ("strftime_now" in self.template)
            + _THINKING.replace("VALUE", json.dumps(thinking)) * (thinking is not None)
            + _SYSTEM_IN_FIRST_TURN * (not has_system)
        )

    def render(self, turns: Sequence[Message], asks: bool) -> str:
        """transformers runs the template in Jinja's sandbox."""
        try:
            return str(
                self._library.apply_chat_template(
                    list(turns), chat_template=self.template, tokenize=False, add_generation_prompt=asks
                )
            )
        except Exception as error:
            raise InputError(f"The chat template of model.name refuses the turns: {first_line(error)}") from error

    def escaped(self, turns: Sequence[Message]) -> list[Message]:
        for turn in turns:
            if mark := _MARKS.search(turn["content"]):
                raise InputError(f"A text holds U+{ord(mark[0]):X}, which is not a character.")
        return [turn | {"content": self._its_start.sub(rf"\1{_BREAK}", turn["content"])} for turn in turns]

    def tokens(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and the characters of each in the text less its breaks."""
        if _BREAK not in text:
            return self.tokenizer.encode_markup(text)
        ids, spans, at = list[int](), list[tuple[int, int]](), 0
        for piece in self._pieces(text):
            if piece in self._special:
                own, places = [self._special[piece]], [(0, len(piece))]
            else:
                [(own, places)] = self.tokenizer.encode_with_spans([piece := piece.replace(_BREAK, "")])
            ids, spans = ids + own, spans + [(at + start, at + end) for start, end in places]
            at += len(piece)
        return ids, spans

    def _pieces(self, text: str) -> Iterator[str]:
        """Special tokens, and the texts between them. T5 finds a token's name even in a text, unless it is cut."""
        for piece in self._special_name.split(text):
            is_found = self.tokenizer.special.intersection(self.tokenizer.encode([piece.replace(_BREAK, "")])[0])
            yield from piece.split(_BREAK) if is_found else [piece]

    @functools.cached_property
    def end_of_turn(self) -> int:
        exchange = _turns(user="?", assistant=_END)
        # Some templates end a turn by beginning the next, with a token that stops the model.
        for turns, known in ((exchange, self.tokenizer.added), (exchange * 2, self.tokenizer.model.eos_ids)):
            after = self.render(turns, asks=False).partition(_END)[2].lstrip()
            if (first := self.tokenizer.encode_markup(after)[0][:2]) and (
                ends := [t for t in first if t in known]
            ):
                return ends[0]
        return self.tokenizer.eos_id

    def answer(self, turns: list[Message], last: Message, prompt: str) -> list[int]:
        whole, written = self.render([*turns, last], asks=False), last["content"]
        [end] = self.tokenizer.names([self.end_of_turn])
        rest = whole[len(prompt) :].rsplit(end, 1)[0] if whole.startswith(prompt) else ""
        reasons = prompt.rstrip().endswith(THINKING_START)
        if reasons and written.lstrip().startswith(THINKING_START):
            written = written.lstrip().removeprefix(THINKING_START).lstrip("\n")
        # The template may trim an answer and set marks before it. One that leaves out reasoning is not followed.
        elif "".join(written.split()) in "".join(rest.split()):
            written = rest
        elif reasons and THINKING_END not in written:
            written = f"{THINKING_END}\n\n{written}"
        # Alone, a text would get SentencePiece's leading space. No token may span the prompt's end, though.
        before = self.tokens(lead := prompt[-64:].rpartition(_BREAK)[2])[0]
        together = self.tokens(lead + written)[0]
        ids = together[len(before) :] if together[: len(before)] == before else self.tokens(written)[0]
        return [*ids, self.end_of_turn]

    def earlier_answers(
        self, turns: list[Message], text: str, ids: list[int], spans: list[tuple[int, int]]
    ) -> Iterator[int]:
        if not (answers := sum(turn["role"] == "assistant" for turn in turns)):
            return
        # Many templates leave the reasoning out of earlier answers.
        for with_reasoning in (True, False):
            marked = self.render([_marked(turn, with_reasoning) for turn in turns], asks=True)
            pieces = re.split(f"[{_START}{_END}]", marked.replace(_BREAK, ""))
            if len(pieces) == 2 * answers + 1 and "".join(pieces) == text.replace(_BREAK, ""):
                break
        else:
            raise InputError("The chat template of model.name rewrites earlier answers, so they cannot be scored.")
        bounds, ends = list(itertools.accumulate(map(len, pieces))), [end for _, end in spans]
        for start, end in zip(bounds[:-1:2], bounds[1::2], strict=True):
            first, last = bisect.bisect_right(ends, start), bisect.bisect_left(ends, end)
            while last + 1 < len(ids) and spans[last + 1][0] < end:  # the other bytes of its last character
                last += 1
            # White space may stand before the token that ends the turn.
            for at in range(last + 1, len(ids)):
                if ids[at] in self.tokenizer.special or ids[at] == self.end_of_turn:
                    last = at
                    break
                if self.tokenizer.decode([[ids[at]]])[0].strip():
                    break
            yield from (first, last + 1)


def _turns(**contents: str) -> list[Message]:
    return [{"role": role, "content": content} for role, content in contents.items()]


def _marked(turn: Message, with_reasoning: bool) -> Message:
    """An answer between marks. They stand inside its white space, which the template may trim."""
    if turn["role"] != "assistant":
        return turn
    text = turn["content"]
    rest = (text if with_reasoning else text.rpartition(THINKING_END)[2]).lstrip()
    kept = rest.rstrip()
    return turn | {"content": f"{text[: len(text) - len(rest)]}{_START}{kept}{_END}{rest[len(kept) :]}"}


_chat_of = functools.lru_cache(maxsize=2)(_Chat)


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
        raise InputError(_LEFT_OUT)
    before = []
    for index, piece in enumerate(re.split(_SLOT.format(r"(\d+)"), head)):
        if index % 2:
            before += tokenizer.encode([turns[int(piece)]["content"]])[0]
        else:
            before += library.encode(piece, add_special_tokens=False)
    opened, closed = tokenizer.encode([opening, closing])
    return Frame(before + opened, closed + library.encode(tail, add_special_tokens=False))


def stop_tokens_after(model: Any, frame: Frame, tokenizer: Tokenizer) -> set[int]:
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
