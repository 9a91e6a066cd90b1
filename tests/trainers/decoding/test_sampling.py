"""Filters against transformers' warpers, and stop texts against a search of the whole text."""

import random

import numpy as np
import pytest
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from trainers.decoding.engine import Sampling, reply_of
from trainers.decoding.sampling import choose, has_ended, probabilities


@pytest.mark.parametrize("top_k", [None, 1, 7, 1000])
@pytest.mark.parametrize("top_p", [1.0, 0.9, 0.3, 1e-9])
@pytest.mark.parametrize("with_ties", [False, True])
def test_the_filters_are_those_of_transformers(top_k, top_p, with_ties):
    logits = 3 * torch.randn(20, 200, generator=torch.Generator().manual_seed(0))
    expected = logits = logits.round() if with_ties else logits
    for warper in (TemperatureLogitsWarper(0.7), TopKLogitsWarper(top_k or 200), TopPLogitsWarper(top_p)):
        expected = warper(None, expected)
    found = probabilities(logits, Sampling((), temperature=0.7, top_p=top_p, top_k=top_k))
    if with_ties:  # which of them the library keeps at the border is left to an unstable sort
        found, expected = found.sort().values, expected.sort().values
    assert torch.equal(found > 0, expected.isfinite())
    torch.testing.assert_close(found / found.sum(dim=1, keepdim=True), expected.softmax(dim=1))


def test_even_draws_choose_each_token_by_its_share_and_never_one_that_is_filtered_out():
    logits = torch.tensor([0.04, 0.45, 0.03, 0.27, 0.18, 0.03]).log()
    draws = [None, 0.0, 1 - 1e-12, *np.arange(0.005, 1, 0.01)]
    greedy, first, last, *tokens = choose(logits.repeat(len(draws), 1), draws, Sampling((), top_p=0.85))
    assert (greedy, first, last) == (1, 1, 4)
    assert np.bincount(tokens).tolist() == [0, 50, 0, 30, 20]


def test_a_reply_ends_at_the_token_that_completes_a_stop(tmp_path):
    """Tokens here hold parts of characters, and parts of stops; some are special, and some unknown."""
    rng, words = random.Random(0), ["∀", " ", "ℝ", "x", " ,", "\n", "≤", "𝓝"]
    learn_tokenizer(tmp_path, ["".join(rng.choices(words, k=300))], 266)
    tokenizer, ended = Tokenizer(tmp_path), 0
    for _ in range(300):
        text = "".join(rng.choices(words, k=12))
        [tokens] = tokenizer.encode([text])
        for unwritten in (tokenizer.pad_id, tokenizer.size + 3):
            tokens.insert(rng.randrange(len(tokens)), unwritten)
        tokens, text = [*tokens, tokenizer.eos_id], text + "</s>"
        stops = ["".join(rng.choices([*words, "</"], k=rng.randint(1, 3))) for _ in range(3)]
        sampling, starts = Sampling((), stops), [tokens[:n] for n in range(1, len(tokens) + 1)]
        found = next((start for start in starts if has_ended(start, sampling, tokenizer)), None)
        texts = [reply_of(start, Sampling(()), tokenizer, 0.0).text for start in starts]
        assert texts[-1] == text
        holding = (start for start, so_far in zip(starts, texts, strict=True) if any(s in so_far for s in stops))
        assert found == next(holding, None)
        ended += found is not None
    assert 100 < ended < 280
