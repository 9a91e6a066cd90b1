"""Whole proofs, and suggestions for a next step."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from data_pipeline.core.example import Row
from data_pipeline.core.hashing import fingerprint
from data_pipeline.languages.wiki.mentions import cited_titles
from data_pipeline.readers.naturalproofs import STEP_SEPARATOR, split_steps
from data_pipeline.readers.pages import Pages
from data_pipeline.tokenization.tokenizer import Tokenizer
from trainers.decoding.search import Rules, beam_search, sample
from trainers.decoding.seq2seq import PlainDecoder, decoder_kind
from trainers.grounded.constraint import MentionConstraint
from trainers.grounded.model import decoder_prefix
from trainers.grounded.settings import START_TOKENS, GroundedDecoding
from trainers.grounded.steps import separator_tokens
from trainers.modeling.encoder_decoder import encode
from trainers.modeling.pretrained import positions_of

STEPS_AT_ONCE = 16


@functools.lru_cache(maxsize=2)
def _whole_corpus(pages: Pages, tokenizer: Tokenizer) -> MentionConstraint:
    return MentionConstraint((name for page in pages.all for name in (page.title, *page.aliases)), tokenizer)


@functools.lru_cache(maxsize=2)
def _line_ends(tokenizer: Tokenizer, size: int, device: torch.device) -> torch.Tensor:
    """For each token: whether it holds a blank line, starts with a line end, and ends with one. Then token -1."""
    flags = torch.zeros(max(size, tokenizer.size) + 1, 3, dtype=torch.bool)
    kinds = [(b"\n\n" in piece, piece.startswith(b"\n"), piece.endswith(b"\n")) for piece in tokenizer.pieces]
    flags[: tokenizer.size] = torch.tensor(kinds)
    return flags.T.to(device)


class Writer:
    def __init__(self, model: Any, tokenizer: Tokenizer, pages: Pages, decoding: GroundedDecoding) -> None:
        self.model, self.tokenizer, self.pages, self.decoding = model, tokenizer, pages, decoding
        self.prefix = decoder_prefix(model, tokenizer)

    def _constraints(self, rows: Sequence[Row]) -> list[MentionConstraint] | None:
        if self.decoding.constrain == "corpus":
            return [_whole_corpus(self.pages, self.tokenizer)] * len(rows)
        if self.decoding.constrain == "none":
            return None
        return [MentionConstraint(self._given_names(row), self.tokenizer) for row in rows]

    def _given_names(self, row: Row) -> list[str]:
        known = [number for number in map(self.pages.number, row["given"]) if number is not None]
        return [*row["given"], *(alias for number in known for alias in self.pages.all[number].aliases)]

    def proof_tokens(self, rows: list[Row]) -> list[list[int]]:
        settings, end = self.decoding, self.tokenizer.eos_id
        states, mask = encode(self.model, rows)
        decoder = decoder_kind(self.model)(self.model, states, mask, [self.prefix] * len(rows))
        rules = Rules(settings.max_new_tokens, lambda _, tokens: tokens == end, self._constraints(rows))
        return beam_search(decoder, settings.beams, settings.length_penalty, rules)

    def suggestions(self, row: Row, histories: Sequence[str], most: int) -> list[tuple[list[str], bool]]:
        """After each history of steps: the top beam, then the samples; and whether its start was cut to fit."""
        room = min(most, positions_of(self.model.config) - START_TOKENS - self.decoding.max_new_tokens)
        settings, tokenizer = self.decoding, self.tokenizer
        states, mask = encode(self.model, [row])
        kind, constraints = decoder_kind(self.model), self._constraints([row])
        size, separator = 1 if kind is PlainDecoder else STEPS_AT_ONCE, separator_tokens(tokenizer)
        found = []
        for start in range(0, len(histories), size):
            part = histories[start : start + size]
            read = [ids + separator if ids else [] for ids in tokenizer.encode(part)]
            decoder = kind(
                self.model, states, mask, [self.prefix + ids[max(0, len(ids) - room) :] for ids in read]
            )
            ends = functools.partial(
                self._ends_step, _line_ends(tokenizer, decoder.logits.shape[-1], states.device)
            )
            rules = Rules(settings.max_new_tokens, ends, constraints and constraints * len(part))
            drawn = (
                sample(decoder.fork(), self._chances(row, part), rules) if settings.samples else [[]] * len(part)
            )
            best = beam_search(decoder, settings.beams, settings.length_penalty, rules)
            for ids, top, samples in zip(read, best, drawn, strict=True):
                texts = [text.partition(STEP_SEPARATOR)[0].strip() for text in tokenizer.decode([top, *samples])]
                found.append((texts, len(ids) > room))
        return found

    def _ends_step(self, flags: torch.Tensor, before: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        blank, starts, ends = flags.unbind()
        return (tokens == self.tokenizer.eos_id) | blank[tokens] | (ends[before] & starts[tokens])

    def _chances(self, row: Row, histories: Sequence[str]) -> torch.Tensor:
        """They follow the theorem and the steps, so a sample depends on neither its batch nor its worker."""
        settings = self.decoding
        seeds = ([settings.sample_seed, fingerprint(row["source"], history)] for history in histories)
        drawn = [
            np.random.default_rng(seed).random((settings.max_new_tokens, settings.samples)).T for seed in seeds
        ]
        return torch.from_numpy(np.stack(drawn)).to(self.model.device)

    def next_steps(self, row: Row, steps: list[str], most: int) -> tuple[list[str], bool]:
        return self.suggestions(row, [STEP_SEPARATOR.join(steps)], most)[0]

    def step_lines(self, row: Row, most: int) -> list[Row]:
        """A line of `predictions.jsonl` for each step of the row's proof."""
        steps = split_steps(row["reference"])
        histories = [STEP_SEPARATOR.join(steps[:number]) for number in range(len(steps))]
        return [
            {
                "id": f"{row['id']}#{number + 1}",
                "source": STEP_SEPARATOR.join(filter(None, (row["source"], histories[number]))),
                "prediction": texts,
                "reference": steps[number],
                "proof": row["id"],
                "cites": "yes" if cited_titles(steps[number]) else "no",
                "history_truncated": cut,
            }
            for number, (texts, cut) in enumerate(self.suggestions(row, histories, most))
        ]
