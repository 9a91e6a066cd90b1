"""Packed rows give the losses and gradients of the library's own forward pass on padded ones."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from evaluators.directions import DIRECTIONS
from tests.support.firma import target_logits
from trainers.causal.weights import from_config, with_adapter
from trainers.firma import model as firma
from trainers.firma.settings import FirmaSettings
from trainers.grounded import model as grounded
from trainers.grounded.settings import GroundedSettings
from trainers.modeling import encoder_decoder, packing
from trainers.modeling.packing import end_to_end, packs_causal_rows, takes_packed_rows

SHAPE = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "head_dim": 8}
SHAPE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    learn_tokenizer(folder := tmp_path_factory.mktemp("tokenizer"), [], 0)
    return Tokenizer(folder)


def tokens(length):
    return torch.randint(2, 258, [length]).tolist()


def assert_same_either_way(model, module, monkeypatch, values):
    found = []
    for _ in range(2):
        model.zero_grad()
        (result := values()).square().mean().backward()
        found.append([result, *(p.grad.clone() for p in model.parameters() if p.requires_grad)])
        monkeypatch.setattr(module, "takes_packed_rows", lambda *_: False)
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


@given(st.lists(st.tuples(st.lists(st.integers(0, 1), max_size=4), st.integers(1, 3)), min_size=1, max_size=5))
def test_rows_share_a_place_only_after_the_same_tokens(rows):
    texts = [[*opening, *[f"own {n}"] * more] for n, (opening, more) in enumerate(rows)]
    places = end_to_end(list(map(len, texts)), [opening for opening, _ in rows])
    pairs = {
        (place, tuple(text[: n + 1]))
        for row, text in zip(places, texts, strict=True)
        for n, place in enumerate(row)
    }
    assert sorted(place for place, _ in pairs) == list(range(len({history for _, history in pairs})))


@pytest.mark.parametrize("recomputing", [False, True])
def test_bart(tokenizer, monkeypatch, recomputing):
    torch.manual_seed(0)
    model = grounded.from_scratch(GroundedSettings(width=32, layers=2, dropout=0.0), tokenizer).train()
    model.final_logits_bias.normal_()
    if recomputing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    shapes = [([9, 30, 28], 12), ([1], 1), ([25, 8], 10), ([40], 31)]
    rows = [{"passages": list(map(tokens, passages)), "labels": tokens(labels)} for passages, labels in shapes]
    assert takes_packed_rows(model.config)
    assert_same_either_way(
        model, encoder_decoder, monkeypatch, lambda: grounded.token_losses(model, rows, tokenizer)
    )


@pytest.mark.parametrize("kind", ["llama", "mistral", "qwen3"])
def test_causal_models_under_an_adapter(tokenizer, monkeypatch, kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=tokenizer.size, sliding_window=20, **SHAPE)
    settings = FirmaSettings(name=kind, ablation="base_only", dropout=0.0)
    language = with_adapter(from_config(config), settings)
    for parameter in filter(lambda p: p.requires_grad, language.parameters()):
        parameter.data.normal_(std=0.1)
    language.gradient_checkpointing_enable({"use_reentrant": False})
    model = firma.FirmaModel(language, settings, tokenizer).train()
    sizes = np.random.default_rng(0).integers(1, 120, (5, 2))
    tasks = [firma.Task(DIRECTIONS[n % 2], {"tokens": tokens(a)}, tokens(b)) for n, (a, b) in enumerate(sizes)]
    assert packs_causal_rows(language.config)
    assert_same_either_way(model, packing, monkeypatch, lambda: target_logits(model, tasks)[0])


def test_the_librarys_own_attention_is_untouched_and_ours_is_not_saved(tokenizer, tmp_path):
    model = grounded.from_scratch(GroundedSettings(width=8, layers=1), tokenizer)
    model.save_pretrained(tmp_path)
    assert model.config._attn_implementation == packing.ATTENTION
    assert packing.ATTENTION not in (tmp_path / "config.json").read_text()
    assert transformers.AttentionInterface()["sdpa"] is sdpa_attention_forward
    assert transformers.AttentionMaskInterface()["sdpa"] is sdpa_mask
