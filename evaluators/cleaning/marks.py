"""The marks by which open models set off their reasoning, their answer and the end of their turn."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evaluators.results import Cause


def _tags(name: str) -> tuple[str, str]:
    """Seed-OSS, MiniMax and LongCat put their own name before a tag's, and Hunyuan a suffix after it."""
    tag = rf"(?:[a-z]{{1,12}}[:_])?(?i:{name})(?::\w{{1,16}})?>"
    return f"<{tag}", f"</{tag}"


def _token(name: str) -> str:
    return rf"<\|(?i:{name})\|>"


def _channel(name: str) -> str:
    """A header in gpt-oss's format, where `<|end|>` ends a message and not yet the turn."""
    return rf"(?:<\|end\|>\s*+)?(?:<\|start\|>assistant\s*+)?<\|channel\|>(?:{name})[^\n]{{0,60}}?<\|message\|>"


# What opens reasoning, and what closes it.
_REASONING = (
    _tags("think|thinking"),  # DeepSeek, Qwen, GLM, Phi-4, Nemotron, Granite 3.3 and most others
    _tags("thoughts?"),  # EXAONE Deep, Marco-o1
    _tags("reasoning|scratchpad|analysis|reflection"),
    (_token("think|thinking"), _token("/think|/thinking")),
    (r"\[THINK\]|\A\[think\]", r"\[/(?:THINK|think)\]"),  # Magistral. `[think]` may be a Lean list
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),
    (_token("begin_of_thought"), _token("end_of_thought")),  # OpenThinker, Sky-T1
    (_token("start_thinking"), _token("end_thinking")),  # Command A
    (_token("inner_prefix"), _token("inner_suffix")),  # Apertus
    (r"<\|channel>(?:thought)?", r"<channel\|>"),  # Gemma 4
    (r"<\|im_start\|>think\b", r"<\|im_start\|>answer\b"),  # s1
    (_channel("analysis|commentary"), _channel("final")),
    (  # gpt-oss, decoded without its special tokens
        r"\Aanalysis(?=\s?[A-Z])|assistant(?:analysis|commentary)",
        r"assistantfinal|\Afinal(?=```|theorem |import |[A-Z][a-z]*+ [a-z$])",
    ),
    (r"\AHere(?: is|'s) my thought process:", r"Here(?: is|'s) my response:"),  # Granite 3.2
    (r"\AHere are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
)
_ANSWER = (
    _tags("answer|response|solution|output"),
    (_token("begin_of_(?:solution|box)|start_(?:response|text)"), _token("end_of_(?:solution|box)")),
    (r"<\|open\|>response<\|sep\|>", rf"<\|close\|>response<\|sep\|>|{_token('end_(?:response|text)')}"),
)
_ASSISTANT = (
    r"<\|im_start\|>assistant(?:<\|im_sep\|>)?|<\|start_header_id\|>assistant<\|end_header_id\|>"
    r"|<\|start_of_role\|>assistant<\|end_of_role\|>|<start_of_turn>model|<\|turn>model|<｜Assistant｜>"
    r"|<\|assistant\|>|\[\|assistant\|\]|\[/INST\]|<\|CHATBOT_TOKEN\|>|<\|start\|>assistant"
)
# Any turn but the model's own. One that starts also ends the model's.
_OTHER_TURN = (
    _token("im_start|start_header_id|start_of_role|start_of_turn_token|start|user|system|im_user|observation")
    + r"|<start_of_turn>|<\|turn>|<｜User｜>|\[\|(?:user|system)\|\]|\[INST\]"
)
_END = (
    _token(
        r"end|eo[tm](?:_id)?|eo[sd]|return|call|(?:im|assistant|role|turn)_end|(?:fim_)?pad"
        r"|end[_▁]?of[_▁]?(?:text|turn|sentence|msg)(?:_token)?"
    )
    + r"|<｜[\w▁]{1,40}｜>|</s>|<(?:seed:)?(?:eos|EOS)>|<end_of_(?:turn|sentence)>|<turn\|>|<pad>|<EOS_TOKEN>"
    + r"|\[\|endofturn\|\]|\[e~\[|\[END FINAL RESPONSE\]|<SPECIAL_1[12]>|<extra_id_1>(?=User|\s*+\Z)"
    + f"|{_OTHER_TURN}|{_ASSISTANT}"
)
# `<s>` alone may be the group that s generates.
_START = re.compile(
    r"(?:\s*+(?:<pad>|<bos>|<BOS_TOKEN>|<\|(?:begin_of_text|startoftext)\|>|<｜begin▁of▁sentence｜>|</s><s>)"
    r"|\A<s>(?=[\w`<\[]|\s++(?:[A-Z`<\[]|theorem |import )|(?s:.*)</s>)|\s++(?=[^\s`~]))*+"
)
# A mark that is quoted, or struck-out text.
_QUOTED = r"""(?<![^\s(])(?:(?P<quote>[`"'])[<\[◁][^`"'\n]{1,80}(?P=quote)(?!`)|<s>[^<\n]{1,80}</s>(?= \w))"""
_KINDS = {
    "quoted": _QUOTED,
    **{f"open_{index}": pair[0] for index, pair in enumerate(_REASONING)},
    **{f"close_{index}": pair[1] for index, pair in enumerate(_REASONING)},
    "answer": "|".join(pair[0] for pair in _ANSWER),
    "answered": "|".join(pair[1] for pair in _ANSWER),
    "end": _END,
}
# The look ahead spares most places the trial of every kind.
_MARK = re.compile(
    r"""(?=[<\[◁`"']|\A|assistant|Here)(?:"""
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())
    + ")"
)
_OWN_TURN, _PROMPT = re.compile(_ASSISTANT), re.compile(rf"(?!<\|im_start\|>think)(?:{_OTHER_TURN})")
# No reasoning and no turn ends in one of these words, so a mark after it is being spoken of.
_WORD_BEFORE = re.compile(
    r"\b(?:the|an|no|in|inside|within|between|with|without|and|or|of|like|after|before|us(?:es?|ing)"
    r"|tags?|tokens?|marks?|strings?|emits?|writes?|contains?) \Z",
    re.I,
)
_WORD_AFTER = re.compile(r" (?:tag|token|mark|marker|block)s?\b")
_GOES_ON = re.compile(r" [^\s<]|[,.;)]")


class _Mark(NamedTuple):
    kind: str
    family: str
    """Reasoning is closed only by a mark of the family that opened it."""
    start: int
    end: int


def _marks(text: str) -> Iterator[_Mark]:
    for found in _MARK.finditer(text):
        (kind, _, family), (start, end) = (found.lastgroup or "").partition("_"), found.span()
        spoken_of = text[start - 1 : start] == " " and (
            _WORD_AFTER.match(text, end)
            or (_GOES_ON.match(text, end) and _WORD_BEFORE.search(text, max(0, start - 12), start))
        )
        if kind != "quoted" and not spoken_of:
            yield _Mark(kind, family, start, end)


def _own_turn(raw: str) -> str:
    """Without tokens that start a text, and without the prompt, if that was decoded too."""
    start = _START.match(raw)
    text = raw[start.end() if start else 0 :].rstrip()
    if header := _OWN_TURN.match(text):
        return text[header.end() :].lstrip()
    headers = list(_OWN_TURN.finditer(text)) if _PROMPT.match(text) else []
    # gpt-oss starts a message for each channel, and the last holds its answer.
    return text[headers[-1].end() :].lstrip() if headers else text


def passages(raw: str) -> tuple[list[str], Cause]:
    """What the model said outside its reasoning, in order, and the cause to give if that holds nothing."""
    text = _own_turn(raw)
    marks = list(_marks(text))
    last_close = {mark.family: mark.start for mark in marks if mark.kind == "close"}
    said: list[str] = []
    start: int | None = 0  # of the passage under way; there is none in reasoning, nor after an answer's tags
    inside, reasoned = None, False
    for kind, family, at, end in [*marks, _Mark("end", "", len(text), len(text))]:
        spaced = text[at - 1 : at] == " "
        if inside and (kind != "end" or (spaced and last_close.get(inside, -1) > at)):
            if (kind, family) == ("close", inside):
                inside, start = None, end
            continue
        in_a_line = spaced and text[end : end + 1] == " " and text[max(0, at - 2)].strip()
        if kind == "open" and in_a_line and last_close.get(family, -1) < at and at != start:
            continue
        if start is not None:
            said.append(text[start:at].rstrip())  # a fence's indent is its code's too
        if kind == "end":
            break
        if kind == "close" and not reasoned:  # the chat template opened it
            said.clear()
        inside, reasoned = family if kind == "open" else None, reasoned or kind in ("open", "close")
        start = end if kind in ("close", "answer") else None
    return list(filter(None, said)), "reasoning_cut_off" if inside else "only_reasoning" if reasoned else "empty"


def has_marks(text: str) -> bool:
    return next(_marks(text), None) is not None


def has_reasoning(text: str) -> bool:
    return any(mark.kind in ("open", "close") for mark in _marks(text))


def reasoning_opened_by(prompt: str) -> str:
    """The mark, with the space after it, by which a prompt ends inside reasoning; or the empty text."""
    line = prompt[prompt.rstrip().rfind("\n") + 1 :]
    last = [mark for mark in _marks(line) if mark.kind == "open" and not line[mark.end :].strip()]
    return line[last[0].start :] if last else ""
