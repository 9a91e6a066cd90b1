"""Constrained decoding: once a reference mention is opened, only a listed name can complete it.

The automaton reads bytes, so it holds however the model cuts a mention into tokens. Its state is the part of a
mention written so far, and is empty elsewhere. A surface form, after `|`, is free text.
"""

import bisect
import functools
import itertools
from collections.abc import Iterable, Iterator

import torch

from data_pipeline.languages.wiki.mentions import cited_titles, page_title
from data_pipeline.tokenization.tokenizer import Tokenizer

OPENERS = (b"[[", b"\\ref{")
FORMS = (("[[", "]]"), ("[[", "|"), ("\\ref{", "}"))
STATES_KEPT = 1 << 16


def _beginning_with(ordered: list[bytes], start: bytes) -> range:
    # No byte of UTF-8 is 0xff.
    return range(bisect.bisect_left(ordered, start), bisect.bisect_left(ordered, start + b"\xff"))


class _Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.pieces = tokenizer.pieces
        self.order = sorted(range(len(self.pieces)), key=self.pieces.__getitem__)
        self.ordered = [self.pieces[token] for token in self.order]
        self.can_open = [token for token, piece in enumerate(self.pieces) if b"[" in piece or b"{" in piece]


_vocabulary = functools.lru_cache(maxsize=2)(_Vocabulary)


class MentionConstraint:
    start = b""

    def __init__(self, names: Iterable[str], tokenizer: Tokenizer) -> None:
        self._vocabulary, self._end = _vocabulary(tokenizer), tokenizer.eos_id
        forms = [
            opener + name + closer
            for name in dict.fromkeys(names)
            for opener, closer in FORMS
            if list(map(page_title, cited_titles(opener + name + closer.replace("|", "]]")))) == [page_title(name)]
        ]
        # A name that the tokenizer cannot spell would be a dead end.
        spelt = tokenizer.decode(tokenizer.encode(forms))
        self._mentions = sorted(form.encode() for form, back in zip(forms, spelt, strict=True) if form == back)
        self._choices = functools.lru_cache(maxsize=STATES_KEPT)(self._find_choices)

    def _read(self, state: bytes, piece: bytes) -> bytes | None:
        """The state after some text, or None if it is not allowed."""
        for byte in piece:
            state += bytes([byte])
            while not (state.startswith(OPENERS) or any(opener.startswith(state) for opener in OPENERS)):
                state = state[1:]
            if state.startswith(OPENERS):
                if not (fitting := _beginning_with(self._mentions, state)):
                    return None
                if self._mentions[fitting[0]] == state:
                    state = b""
        return state

    def after(self, state: bytes, token: int) -> bytes:
        # Only a sequence that is over, or has no chance left, is given a token that is not allowed.
        pieces = self._vocabulary.pieces
        return self._read(state, pieces[token] if token < len(pieces) else b"") or b""

    def restrict(self, state: bytes, scores: torch.Tensor) -> None:
        tokens = self._choices(state).to(scores.device)
        if state.startswith(OPENERS):
            allowed = scores[tokens]
            scores.fill_(-torch.inf)[tokens] = allowed
        else:
            scores.index_fill_(0, tokens, -torch.inf)

    def _find_choices(self, state: bytes) -> torch.Tensor:
        """Inside a mention, the tokens that are allowed. Outside, those that are not."""
        pieces = self._vocabulary.pieces
        if state.startswith(OPENERS):
            # At a dead end the text stops. A mention that is left open cites nothing.
            tokens = list(self._continuations(state, b"")) or [self._end]
        else:
            tokens = [token for token in self._vocabulary.can_open if self._read(state, pieces[token]) is None]
        return torch.tensor(tokens, dtype=torch.long)

    def _continuations(self, state: bytes, piece: bytes) -> Iterator[int]:
        """Allowed tokens that begin with `piece`, by walking the names and the vocabulary together."""
        vocabulary, written = self._vocabulary, state + piece
        tokens, mentions = _beginning_with(vocabulary.ordered, piece), _beginning_with(self._mentions, written)
        if not tokens:
            return
        if self._mentions[mentions[0]] == written:
            yield from (
                vocabulary.order[n] for n in tokens if self._read(state, vocabulary.ordered[n]) is not None
            )
            return
        if piece:
            yield from (
                vocabulary.order[n] for n in itertools.takewhile(lambda n: vocabulary.ordered[n] == piece, tokens)
            )
        place = mentions.start
        while place < mentions.stop:
            longer = self._mentions[place][: len(written) + 1]
            yield from self._continuations(state, longer[len(state) :])
            place = _beginning_with(self._mentions, longer).stop
