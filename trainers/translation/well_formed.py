"""A constraint under which every output is a whole formula in prefix notation, within its limit of tokens."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch

from data_pipeline.core.errors import InputError
from data_pipeline.languages.tptp.formulas import MAX_DEPTH
from data_pipeline.languages.tptp.prefix import FORMULA, PLACES, TERM, VARIABLE, places_opened
from data_pipeline.tokenization.tokenizer import Tokenizer


class Open(NamedTuple):
    """A place to fill, on top of the others."""

    place: str
    depth: int
    owed: float
    """The fewest tokens that fill the others."""
    others: "Open | None"


State = tuple[Open | None, int]
"""The open places, and the tokens that may still be written before the end token."""


class Grammar:
    def __init__(self, tokenizer: Tokenizer, device: torch.device) -> None:
        self.eos_id = tokenizer.eos_id
        self.opened = list(map(places_opened, tokenizer.decode([[token] for token in range(tokenizer.size)])))
        self.fewest = dict.fromkeys(PLACES, math.inf)
        costs = {}
        # The cheapest formula is an atom, so the terms and variables that it needs are settled first.
        for place in (VARIABLE, TERM, TERM, FORMULA, FORMULA):
            costs[place] = [
                1 + sum(self.fewest[inner] for inner in opened[place]) if place in opened else math.inf
                for opened in self.opened
            ]
            self.fewest[place] = min(costs[place])
        if math.isinf(self.fewest[FORMULA]):
            raise InputError("eval.well_formed=true: this model's vocabulary has no formula in prefix notation.")
        self.costs = {place: torch.tensor(found, device=device) for place, found in costs.items()}
        """The fewest tokens that fill a place, by the first of them."""


@dataclass(frozen=True)
class WellFormed:
    grammar: Grammar
    most_tokens: int
    """With the end token."""

    def __post_init__(self) -> None:
        if self.most_tokens <= self.grammar.fewest[FORMULA]:
            raise InputError(f"eval.well_formed=true: no formula fits in {self.most_tokens} tokens.")

    @property
    def start(self) -> State:
        return Open(FORMULA, 1, 0, None), self.most_tokens - 1

    def after(self, state: State, token: int) -> State:
        top, left = state
        if top is None:
            return state
        stack = top.others
        # A dead beam may take a token that has no place here.
        for place in reversed(self.grammar.opened[token].get(top.place, ())):
            owed = stack.owed + self.grammar.fewest[stack.place] if stack else 0
            stack = Open(place, top.depth + 1, owed, stack)
        return stack, left - 1

    def restrict(self, state: State, scores: torch.Tensor) -> None:
        (top, left), grammar = state, self.grammar
        if top is None:
            scores[: grammar.eos_id] = scores[grammar.eos_id + 1 :] = -math.inf
            return
        room = left - top.owed if top.depth < MAX_DEPTH - 1 else 0
        scores.masked_fill_(grammar.costs[top.place] > max(room, grammar.fewest[top.place]), -math.inf)
