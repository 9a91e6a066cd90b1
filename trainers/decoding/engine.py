"""The one interface through which a language model generates. Importing it loads no torch."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from trainers.decoding.replies import Reply

if TYPE_CHECKING:
    import torch

    from data_pipeline.tokenization.tokenizer import Tokenizer

Seed = tuple[int, ...]


@dataclass(frozen=True)
class Request:
    """A prompt, which is encoded once for all its replies."""

    prompt: Sequence[int] | torch.Tensor
    """Token ids. The built-in engine also takes a causal model's input embeddings."""
    most_tokens: int
    seeds: Sequence[Seed | None] = (None,)
    """One for each reply. None is the greedy one; a sample follows from its seed and the prompt alone."""


@dataclass(frozen=True)
class Sampling:
    stop_tokens: Collection[int]
    stop: Sequence[str] = ()
    """A reply also ends before the first of these texts."""
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int | None = None
    no_repeat_ngram_size: int | None = None
    """As in transformers. Only the built-in engine has it, for prompts of token ids."""


class Engine(Protocol):
    def generate(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[tuple[int, list[Reply]]]:
        """Each request's index and its replies, in the order of its seeds, as soon as they are all finished.

        A reply's text keeps special tokens, which mark reasoning, and leaves out the token or text that ended it.
        """


def reply_of(tokens: Sequence[int], sampling: Sampling, tokenizer: Tokenizer, seconds: float) -> Reply:
    """What the tokens that an engine wrote mean, with the one that ended them."""
    unwritten = {*sampling.stop_tokens, tokenizer.pad_id}
    [text] = tokenizer.decode([[token for token in tokens if token not in unwritten]], special=True)
    if ends := [text.index(stop) for stop in sampling.stop if stop in text]:
        return Reply(text[: min(ends)], False, seconds)
    return Reply(text, tokens[-1] not in sampling.stop_tokens, seconds)
