"""Decoding with decoder-only models, against the library's `generate`, one row at a time."""

import numpy as np
import pytest
import torch
import transformers

from data_pipeline import RunError
from trainers.causal.generation import _continue as continue_prompts
from trainers.causal.generation import _Prompt as Prompt
from trainers.causal.generation import _search_beams as search_beams
from trainers.causal.weights import from_config
from trainers.modeling.hardware import lay_out_for_decoding

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "initializer_range": 0.3}
SHAPE = {**SIZES, "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 40}
CONFIGS = {
    "qwen2": lambda: transformers.Qwen2Config(**SHAPE),
    "qwen3": lambda: transformers.Qwen3Config(**SHAPE, head_dim=8),
    "sliding window": lambda: transformers.MistralConfig(**SHAPE, sliding_window=6),
    "alibi": lambda: transformers.MptConfig(
        d_model=32, n_layers=2, n_heads=4, vocab_size=40, initializer_range=0.3
    ),
    "learned positions": lambda: transformers.GPT2Config(
        n_embd=32, n_layer=2, n_head=4, vocab_size=40, initializer_range=0.3
    ),
}
STOPS, LIMIT = [5, 6, 7], 14


def setup(kind):
    torch.manual_seed(0)
    model = from_config(CONFIGS[kind]()).eval().requires_grad_(False)
    rows = [torch.randint(40, (length,)) for length in (3, 40, 10, 9, 36, 1, 10, 22, 4, 33)]
    return model, rows, [Prompt(model.get_input_embeddings()(row), LIMIT) for row in rows]


def stock(model, row, **options):
    options |= {"max_new_tokens": LIMIT, "eos_token_id": STOPS, "pad_token_id": 5, "do_sample": False}
    return model.generate(row[None], attention_mask=torch.ones_like(row[None]), **options)[0, len(row) :].tolist()


@pytest.mark.parametrize("kind", [kind for kind in CONFIGS if kind != "alibi"])  # that one never stops
def test_a_batch_writes_what_each_row_writes_alone(kind):
    model, rows, prompts = setup(kind)
    written = continue_prompts(model, prompts, STOPS)
    assert written == [stock(model, row) for row in rows]
    assert len(set(map(len, written))) > 2  # rows left the batch at different times


@pytest.mark.parametrize("kind", CONFIGS)
def test_an_opening_that_all_rows_share_changes_no_text_and_is_read_once_where_that_is_safe(kind):
    model, rows, _ = setup(kind)
    rows, read = [torch.cat([rows[2], row]) for row in rows], []
    prompts = [Prompt(model.get_input_embeddings()(row), LIMIT) for row in rows]
    with model.register_forward_pre_hook(
        lambda *call: read.append(call[2].get("inputs_embeds")), with_kwargs=True
    ):
        written = continue_prompts(model, prompts, STOPS)
    assert written == [stock(model, row) for row in rows]
    assert (read[0].shape[:2] == (1, 10)) == kind.startswith("qwen")


def test_weights_laid_out_for_a_cpu_give_the_same_logits_and_texts():
    torch.manual_seed(0)
    # Only the larger matrices are copied. GPT-NeoX's have biases.
    config = transformers.GPTNeoXConfig(**SHAPE | {"hidden_size": 256, "intermediate_size": 512})
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for name, bias in model.named_parameters():
        if name.endswith("bias"):
            bias.normal_()
    rows = [torch.randint(40, (length,)) for length in (3, 17, 1)]
    logits, texts = model(rows[1][None]).logits, [stock(model, row) for row in rows]
    lay_out_for_decoding(model)
    with torch.profiler.profile() as profile:
        torch.testing.assert_close(model(rows[1][None]).logits, logits, atol=1e-2, rtol=1e-3)
    assert sum(event.name == "mkldnn::_linear_pointwise" for event in profile.events()) == 6
    assert (
        continue_prompts(model, [Prompt(model.get_input_embeddings()(row), LIMIT) for row in rows], STOPS) == texts
    )


def test_each_row_has_its_own_limit():
    model, _, prompts = setup("qwen2")
    whole = continue_prompts(model, prompts, ())
    limited = [Prompt(prompt.embeddings, number + 1) for number, prompt in enumerate(prompts)]
    assert continue_prompts(model, limited, ()) == [row[: number + 1] for number, row in enumerate(whole)]


def test_logits_that_are_not_finite_are_no_text():
    model, _, prompts = setup("qwen2")
    with pytest.raises(RunError, match="not finite"):
        continue_prompts(model, [prompts[0], Prompt(prompts[1].embeddings * torch.nan, 3)], STOPS)


def test_beams_are_the_librarys_without_the_models_own_penalties():
    model, rows, prompts = setup("qwen2")
    expected = [stock(model, row, num_beams=3) for row in rows]
    model.generation_config.repetition_penalty = 5.0
    assert search_beams(model, prompts, STOPS, 3, 1.0) == expected != continue_prompts(model, prompts, STOPS)


def test_samples_follow_the_tempered_distribution_and_not_the_batch():
    model, rows, prompts = setup("qwen2")

    def sampled(chosen, limit):
        seeded = [Prompt(prompts[row].embeddings, limit, np.random.default_rng(seed)) for row, seed in chosen]
        return continue_prompts(model, seeded, STOPS, temperature=1.5)

    assert sampled([(0, 1), (1, 2), (2, 3)], LIMIT) == [sampled([(n, n + 1)], LIMIT)[0] for n in range(3)]
    found = np.bincount(np.ravel(sampled([(0, seed) for seed in range(3000)], 1)), minlength=40) / 3000
    assert found == pytest.approx((model(rows[0][None]).logits[0, -1] / 1.5).softmax(0).numpy(), abs=0.025)
