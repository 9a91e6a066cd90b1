"""Beam search and sampling over any decoder. A row that is finished leaves the batch."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch


class Decoder(Protocol):
    """Rows, each of which has read its prefix and then branches into sequences."""

    logits: torch.Tensor
    """For the next token: rows x sequences x vocabulary. A row starts with one sequence."""

    def advance(self, rows: torch.Tensor | None, parents: torch.Tensor, tokens: torch.Tensor) -> None:
        """Keep only `rows`, if given. Their sequences become those at `parents`, each with a token more."""


class Constraint(Protocol):
    """An automaton over tokens."""

    @property
    def start(self) -> Hashable: ...

    def after(self, state: Any, token: int) -> Hashable: ...

    def restrict(self, state: Any, scores: torch.Tensor) -> None:
        """Set the scores of tokens that cannot come next to minus infinity, in place. At least one stays."""


@dataclass(frozen=True)
class Rules:
    most_tokens: int
    ends: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    """Whether each token ends its sequence, given the token before it, which is -1 at the start."""
    constraints: Sequence[Constraint] | None = None
    """One for each row."""
    limits: Sequence[int] | None = None
    """In a beam search, each row's own `most_tokens`."""


class _Sequences:
    """What the rows that are still in the batch have written."""

    def __init__(self, decoder: Decoder, rules: Rules) -> None:
        self.decoder, self.constraints = decoder, rules.constraints
        self.rows = list(range(len(decoder.logits)))
        self.tokens = torch.full((len(self.rows), 1, 1), -1, device=decoder.logits.device)
        self._states = [[constraint.start] for constraint in self.constraints or ()]

    def log_probabilities(self) -> torch.Tensor:
        scores = self.decoder.logits.float().log_softmax(dim=-1)
        if self.constraints:
            for row, states, of_row in zip(self.rows, self._states, scores, strict=True):
                for state, of_sequence in zip(states, of_row, strict=True):
                    self.constraints[row].restrict(state, of_sequence)
        return scores

    def last(self, parents: torch.Tensor) -> torch.Tensor:
        return self.tokens[..., -1].gather(1, parents)

    def written(self, index: int, parent: int, token: int) -> list[int]:
        return [*self.tokens[index, parent, 1:].tolist(), token]

    def advance(self, staying: list[int], parents: torch.Tensor, tokens: torch.Tensor) -> None:
        kept = None if len(staying) == len(self.rows) else torch.tensor(staying, device=tokens.device)
        if kept is not None:
            self.tokens, parents, tokens = self.tokens[kept], parents[kept], tokens[kept]
            self.rows = [self.rows[index] for index in staying]
        if self.constraints:
            self._states = [
                [self.constraints[row].after(self._states[index][p], t) for p, t in zip(ps, ts, strict=True)]
                for index, row, ps, ts in zip(staying, self.rows, parents.tolist(), tokens.tolist(), strict=True)
            ]
        self.tokens = torch.cat([self.tokens.take_along_dim(parents[..., None], 1), tokens[..., None]], dim=2)
        self.decoder.advance(kept, parents, tokens)


def beam_search(decoder: Decoder, beams: int, length_penalty: float, rules: Rules) -> list[list[int]]:
    """Each row's best sequence, as transformers finds it with `early_stopping=True`. One beam is greedy."""
    return [found[0] if found else [] for found in best_sequences(decoder, beams, length_penalty, rules, 1)]


def best_sequences(
    decoder: Decoder, beams: int, length_penalty: float, rules: Rules, kept: int
) -> list[list[list[int]]]:
    """Up to `kept` sequences of each row from the same search, best first."""
    sequences = _Sequences(decoder, rules)
    count = len(sequences.rows)
    best: list[list[tuple[float, list[int]]]] = [[(-math.inf, [])] * kept for _ in range(count)]
    limits = torch.tensor(rules.limits or [rules.most_tokens] * count, device=sequences.tokens.device)
    finished = [0] * count
    totals = torch.zeros(count, 1, device=sequences.tokens.device)
    for length in range(1, rules.most_tokens + 1):
        # Twice the beams, so that enough go on when some end. No more than that can come from one sequence.
        scores = sequences.log_probabilities()
        scores, tokens = scores.topk(min(2 * beams, scores.shape[-1]), sorted=False)
        scores = (scores + totals[..., None]).flatten(1)
        scores, chosen = scores.topk(min(2 * beams, scores.shape[-1]))
        parents, tokens = chosen // tokens.shape[-1], tokens.flatten(1).gather(1, chosen)
        ended = rules.ends(sequences.last(parents), tokens) | (length == limits[sequences.rows, None])
        for index, rank in (ended & scores.isfinite())[:, :beams].nonzero().tolist():
            row, score = sequences.rows[index], scores[index, rank].item() / length**length_penalty
            finished[row] += 1
            if score > best[row][-1][0]:
                written = sequences.written(index, int(parents[index, rank]), int(tokens[index, rank]))
                best[row] = sorted([*best[row][:-1], (score, written)], key=lambda found: -found[0])
        totals, going_on = scores.masked_fill(ended, -math.inf).topk(min(beams, scores.shape[-1]))
        # A sum can only fall, so a row is also done once no length could lift a beam above those kept.
        divisor = max((length + 1) ** length_penalty, rules.most_tokens**length_penalty)
        staying = [
            index
            for index, (row, total) in enumerate(zip(sequences.rows, totals[:, 0].tolist(), strict=True))
            if finished[row] < beams and total / divisor > best[row][-1][0]
        ]
        if not staying:
            break
        totals = totals[staying]
        sequences.advance(staying, parents.gather(1, going_on), tokens.gather(1, going_on))
    return [[tokens for _, tokens in found if tokens] for found in best]


def greedy(decoder: Decoder, end: int, limits: Sequence[int]) -> list[list[int]]:
    """What one beam finds, without the scores, which cost a small model much of its time."""
    rows = list(range(len(limits)))
    written: list[list[int]] = [[] for _ in rows]
    while True:
        tokens = decoder.logits.argmax(dim=-1)
        for row, token in zip(rows, tokens[:, 0].tolist(), strict=True):
            written[row].append(token)
        staying = [n for n, row in enumerate(rows) if written[row][-1] != end and len(written[row]) < limits[row]]
        if not staying:
            return written
        kept = None if len(staying) == len(rows) else torch.tensor(staying, device=tokens.device)
        rows, tokens = [rows[n] for n in staying], tokens if kept is None else tokens[kept]
        decoder.advance(kept, torch.zeros_like(tokens), tokens)


def sample(decoder: Decoder, chances: torch.Tensor, rules: Rules) -> list[list[list[int]]]:
    """Ancestral samples. `chances`, rows x samples x `most_tokens`, are uniform and decide every draw."""
    sequences = _Sequences(decoder, rules)
    count, samples, _ = chances.shape
    written: list[list[list[int]]] = [[[] for _ in range(samples)] for _ in range(count)]
    over = torch.zeros(count, samples, dtype=torch.bool, device=chances.device)
    for position in range(rules.most_tokens):
        parents = (torch.arange(samples, device=chances.device) * bool(position)).expand(len(over), -1)
        bounds = sequences.log_probabilities().double().softmax(dim=-1).cumsum(dim=-1).expand(-1, samples, -1)
        drawn = chances[sequences.rows, :, position, None] * bounds[..., -1:]
        tokens = torch.searchsorted(bounds.contiguous(), drawn, right=True)[..., 0]
        ended = ~over & (rules.ends(sequences.last(parents), tokens) | (position + 1 == rules.most_tokens))
        for index, number in ended.nonzero().tolist():
            tokens_of_one = sequences.written(index, int(parents[index, number]), int(tokens[index, number]))
            written[sequences.rows[index]][number] = tokens_of_one
        over |= ended
        if not (staying := (~over.all(dim=1)).nonzero()[:, 0].tolist()):
            break
        over = over[staying]
        sequences.advance(staying, parents, tokens)
    return written
