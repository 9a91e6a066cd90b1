"""A model's reply, and reading one from a server's response: a text, or why there is none."""

import re
from dataclasses import dataclass
from typing import Any, TypedDict

from evaluators.results import Cause

BROKEN_OFF = ("abort", "error", "insufficient_system_resource")
"""Values of `finish_reason` which mean that the server failed."""
FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt", "data_inspection_failed")
# DeepSeek, and LiteLLM in front of any service, have no code for it.
_FILTER_WORDS = re.compile(r"^Content Exists Risk|\bContentPolicyViolationError\b")
_REASONING = ("thinking", "reasoning", "reasoning_content", "reasoning_details", "redacted_thinking")


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool = False
    seconds: float = 0.0
    """How long the try that succeeded took, also when the reply comes from the cache."""
    no_answer: Cause | None = None
    """Why the text is empty, where only the server could tell."""
    refusal: str = ""
    """The words of a refusal or of a filter."""


def read_response(status: int | None, document: Any) -> Reply | None:
    """None if the response is a fault."""
    match status, document:
        case 200, {"choices": [dict(choice), *_]}:
            return _choice(choice)
        case 400, {"error": dict(error)}:
            words = str(error.get("message") or "")
            if error.get("code") in FILTER_CODES or _FILTER_WORDS.search(words):
                return Reply("", no_answer="content_filter", refusal=words)
    return None


def _choice(choice: dict[str, Any]) -> Reply | None:
    ending, message = str(choice.get("finish_reason")), choice.get("message")
    # What a filter let through is only the start of a text.
    if ending.startswith("content_filter"):
        return Reply("", no_answer="content_filter")
    if ending in BROKEN_OFF or not isinstance(message, dict):
        return None
    content = message.get("content")
    texts, refusals = [], [str(message["refusal"])] if message.get("refusal") else []
    reasoned = any(message.get(field) for field in _REASONING)
    for part in content if isinstance(content, list) else [] if content is None else [content]:
        match part:
            case str(text) | {"type": "text" | "output_text", "text": str(text)}:
                texts.append(text)
            case {"type": "refusal"}:
                refusals.append(str(part.get("refusal") or ""))
            case {"type": str(kind)} if kind not in ("text", "output_text"):
                reasoned |= kind in _REASONING
            case _:
                return None
    if refusals or ending == "refusal":
        return Reply("", no_answer="refusal", refusal=" ".join(refusals))
    if (text := "".join(texts)).strip():
        return Reply(text, ending == "length")
    # Some servers hide the reasoning that took all the tokens.
    if ending == "length":
        return Reply("", True, no_answer="reasoning_cut_off")
    return Reply("", no_answer="only_reasoning" if reasoned else "empty")
