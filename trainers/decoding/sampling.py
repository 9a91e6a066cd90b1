"""From logits to the next tokens, and whether they end a reply."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from data_pipeline.core.errors import RunError
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.decoding.engine import Sampling, reply_of
from trainers.modeling.padding import on_device

NOT_FINITE = "The model's logits are not finite. In fp16 it may overflow: use bf16 or fp32 as the precision."


class Ngrams:
    """The tokens that have followed each context in one sequence, as it grows."""

    def __init__(self, size: int, opening: Sequence[int]) -> None:
        self._context: deque[int] = deque(maxlen=size - 1)
        self._followers: defaultdict[tuple[int, ...], set[int]] = defaultdict(set)
        for token in opening:
            self.add(token)

    def add(self, token: int) -> None:
        self._followers[tuple(self._context)].add(token)
        self._context.append(token)

    def repeating(self) -> Collection[int]:
        """The tokens that would complete an n-gram again."""
        return self._followers.get(tuple(self._context), ())


def forbid(logits: Tensor, tokens: Sequence[Collection[int]]) -> None:
    """`tokens` has those of each row."""
    width = logits.shape[1]
    if places := [row * width + token for row, own in enumerate(tokens) for token in own]:
        logits.put_(on_device(places, logits.device), logits.new_full((len(places),), -torch.inf))


def probabilities(logits: Tensor, sampling: Sampling) -> Tensor:
    """After temperature, top-k and top-p, in that order, as in transformers. A row's sum may be under 1.

    They take the place of the logits: on a CPU, fresh memory of this size costs more than the arithmetic.
    """
    scores = logits.div_(sampling.temperature)
    if sampling.top_k and sampling.top_k < scores.shape[1]:
        least = scores.topk(sampling.top_k, sorted=False).values.amin(dim=1, keepdim=True)
        scores.masked_fill_(scores < least, -torch.inf)
    shares = torch.softmax(scores, dim=1, out=scores)
    return shares if sampling.top_p >= 1 else shares.masked_fill_(_outside_nucleus(shares, sampling.top_p), 0)


def _outside_nucleus(shares: Tensor, top_p: float) -> Tensor:
    # On a CPU, torch takes longer to sort a vocabulary than a small model takes for the token. NumPy does not.
    rising = torch.from_numpy(np.sort(shares.numpy())) if shares.is_cpu else shares.sort().values
    dropped = torch.searchsorted(rising.cumsum(dim=1), shares.new_full((len(shares), 1), 1 - top_p), right=True)
    dropped.clamp_(max=shares.shape[1] - 1)
    least = rising.gather(1, dropped)
    # In 16 bits many tokens tie. Of those at the border, as many are dropped as the library drops.
    ties_dropped, tied = dropped - torch.searchsorted(rising, least), shares == least
    if shares.is_cpu and not ties_dropped.any():
        return shares < least
    return (shares < least) | (tied & (tied.cumsum(dim=1) <= ties_dropped))


def _likeliest(logits: Tensor) -> Tensor:
    # NumPy's is vectorized, and torch's is not.
    tokens = torch.from_numpy(logits.numpy().argmax(axis=1)) if logits.is_cpu else logits.argmax(dim=1)
    return tokens.where(logits.gather(1, tokens[:, None])[:, 0].isfinite(), -1)


def _drawn(logits: Tensor, draws: Sequence[float], sampling: Sampling) -> Tensor:
    totals = probabilities(logits, sampling).cumsum_(dim=1)
    # A draw of 0 would choose the first token, however unlikely.
    points = on_device(np.array(draws, np.float32).clip(min=1e-30), logits.device)[:, None] * totals[:, -1:]
    return torch.searchsorted(totals, points)[:, 0].where(totals[:, -1].isfinite(), -1)


def choose(logits: Tensor, draws: Sequence[float | None], sampling: Sampling) -> list[int]:
    """Each row's token: by the inverse of its distribution at its uniform draw, or with none the likeliest.

    The logits are overwritten.
    """
    if not (sampled := {row: draw for row, draw in enumerate(draws) if draw is not None}):
        tokens = _likeliest(logits)
    elif len(sampled) == len(draws):
        tokens = _drawn(logits, list(sampled.values()), sampling)
    else:
        rows = on_device(list(sampled), logits.device)
        tokens = _likeliest(logits).index_copy_(0, rows, _drawn(logits[rows], list(sampled.values()), sampling))
    if -1 in (chosen := tokens.tolist()):
        raise RunError(NOT_FINITE)
    return chosen


def has_ended(tokens: Sequence[int], sampling: Sampling, tokenizer: Tokenizer) -> bool:
    """Whether the last token ends the reply. The whole text is decoded only if its last bytes hold a stop."""
    if tokens[-1] in sampling.stop_tokens:
        return True
    if not (stops := [stop.encode() for stop in sampling.stop]):
        return False

    def piece(token: int) -> bytes:
        # A model's vocabulary may be padded with ids that read as nothing.
        plain = tokenizer.pieces[token] if token < tokenizer.size else b""
        return plain or reply_of([token], Sampling(()), tokenizer, 0.0).text.encode()

    if not (tail := piece(tokens[-1])):
        return False
    newest, earlier = len(tail), len(tokens) - 1
    while earlier and len(tail) < newest + max(map(len, stops)):
        tail = piece(tokens[earlier := earlier - 1]) + tail
    is_likely = any(stop in tail[-(newest + len(stop) - 1) :] for stop in stops)
    return is_likely and not reply_of(tokens, sampling, tokenizer, 0.0).cut_off
