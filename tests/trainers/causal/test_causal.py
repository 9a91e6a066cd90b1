"""The built-in engine, against the library's `generate`, one row at a time."""

import copy
import dataclasses
import functools
import itertools
import time

import numpy as np
import peft
import pytest
import torch
import transformers

from data_pipeline import InputError, RunError
from data_pipeline.tokenization.tokenizer import Tokenizer, learn_tokenizer
from tests.support.architectures import KINDS, VOCABULARY, tiny_folder, tiny_model
from trainers.causal import paged_attention, paged_batch, weights
from trainers.causal.generation import TransformersEngine, continue_prompts
from trainers.causal.settings import CausalSettings
from trainers.decoding.engine import Request, Sampling, reply_of
from trainers.decoding.scheduler import Continuation
from trainers.modeling.hardware import cast
from trainers.modeling.linear import lay_out_for_decoding

SMALL = {"vocab_size": VOCABULARY, "hidden_size": 32, "intermediate_size": 48, "initializer_range": 0.2}
SMALL |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
SMALL |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1, "tie_word_embeddings": False}
WINDOWS = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
SLIDING = WINDOWS | {"use_sliding_window": True}
FACTORS = {"short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "rope_theta": 100.0}
OTHERS = {
    "mistral": {"sliding_window": 6},
    "mixtral": {"sliding_window": 6, "num_local_experts": 3},
    "qwen3_moe": {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gpt_neox": {},
    "phi3": {"sliding_window": 6},
    "olmo2": {},
    "olmo3": WINDOWS,
    "smollm3": {"no_rope_layer_interval": 2},
    "granite": {"embedding_multiplier": 3.0, "attention_multiplier": 0.5, "logits_scaling": 2.0},
    # On the library's cache: ALiBi, windows, convolutions, recurrent states, and another encoder-decoder.
    "bloom": {},
    "cohere2": WINDOWS,
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "use_mamba_kernels": False},
    "mamba": {},
    "openai-gpt": {},  # it has no cache
    "mt5": {"d_ff": 48, "num_layers": 1, "num_decoder_layers": 1, "decoder_start_token_id": 0},
}
QUICK = [*KINDS, "bloom", "cohere2", "mt5"]
ALL = [*QUICK, *(pytest.param(kind, marks=pytest.mark.slow) for kind in OTHERS if kind not in QUICK)]
ONE_OF_EACH = ["llama", "bloom", "t5", "mt5"]
STOPS, LIMIT, ROOMY = range(3, VOCABULARY, 8), 12, 10_000
SAMPLING = Sampling(STOPS, temperature=1.5)
_RANDOM = np.random.default_rng(0)
PROMPTS = [_RANDOM.integers(2, 256, length).tolist() for length in (3, 30, 10, 1, 9, 22)]
PROMPTS += [PROMPTS[2] + PROMPTS[0], PROMPTS[2][:5], PROMPTS[2]]


@functools.cache
def model_of(kind):
    model = tiny_model(kind) if kind in KINDS else built(kind, **OTHERS[kind])
    for name, weight in model.named_parameters():  # as built, biases and norms change nothing
        if weight.ndim == 1 and ("norm" in name or "bias" in name):
            weight.data += 0.1 * torch.randn_like(weight)
    if model.config.is_encoder_decoder:  # with tied weights, it repeats its start token whatever it reads
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    return model


def built(kind, **changes):
    config = transformers.AutoConfig.for_model(kind, **SMALL | changes)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    return auto.from_config(config).eval()


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    """One token smaller than the models' vocabulary."""
    learn_tokenizer(folder := tmp_path_factory.mktemp("tokenizer"), [], VOCABULARY - 1)
    return Tokenizer(folder)


def stock(model, prompt, **options):
    options = {"max_new_tokens": LIMIT, "eos_token_id": list(STOPS), "pad_token_id": 0} | options
    ids = torch.tensor([prompt])
    written = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), do_sample=False, **options)
    return written[0, 1 if model.config.is_encoder_decoder else len(prompt) :].tolist()


def endings(replies):
    return [(reply.text, reply.cut_off) for reply in replies]


def written(engine, requests, sampling=SAMPLING):
    found = dict(engine.generate(requests, sampling))
    return [endings(found[index]) for index in range(len(requests))]


def as_written(rows, tokenizer):
    return [endings([reply_of(tokens, SAMPLING, tokenizer, 0.0)]) for tokens in rows]


def greedy(prompts=PROMPTS):
    return [Request(prompt, LIMIT) for prompt in prompts]


def sampled(count, prompts=PROMPTS, limit=LIMIT):
    return [Request(p, limit, [None, *((row, n) for n in range(count))]) for row, p in enumerate(prompts)]


def watch(module, note):
    """What `note` makes of the module's output, at each call."""
    notes = []
    return notes, module.register_forward_hook(lambda _, __, output: notes.append(note(output)))


def test_every_kind_with_a_paged_cache_is_tested():
    assert set(paged_batch.KINDS) <= {*KINDS, *OTHERS}


@pytest.mark.parametrize("kind", ALL)
def test_greedy_text_is_that_of_generate(kind, tokenizer):
    # With unlike limits, some join while others are under way.
    model, requests = model_of(kind), [Request(prompt, 6 + 5 * n % 9) for n, prompt in enumerate(PROMPTS)]
    expected = [stock(model, request.prompt, max_new_tokens=request.most_tokens) for request in requests]
    assert written(TransformersEngine(model, tokenizer, 4, ROOMY), requests) == as_written(expected, tokenizer)
    assert len(set(itertools.chain(*expected))) > 3


@pytest.mark.parametrize("kind", ["llama", "bloom", "t5"])
@pytest.mark.parametrize("size", [2, 3])
def test_no_ngram_is_repeated_as_in_generate(kind, size, tokenizer):
    model, requests = model_of(kind), [Request(prompt, 24) for prompt in PROMPTS]
    expected = [stock(model, prompt, max_new_tokens=24, no_repeat_ngram_size=size) for prompt in PROMPTS]
    engine = TransformersEngine(model, tokenizer, 4, ROOMY)
    found = written(engine, requests, dataclasses.replace(SAMPLING, no_repeat_ngram_size=size))
    assert found == as_written(expected, tokenizer) != written(engine, requests)


@pytest.mark.parametrize("kind", ["llama", "gemma2", "gemma3_text"])
def test_the_attention_of_gpus_writes_what_that_of_cpus_does(kind, tokenizer, monkeypatch):
    """Also with prompts read in many passes, and with more samples and rows than one call takes."""
    engine, requests = TransformersEngine(model_of(kind), tokenizer, 12, ROOMY), sampled(4)
    expected = written(engine, requests)
    monkeypatch.setattr(paged_attention, "_Sparse", paged_attention._Gathered)
    monkeypatch.setattr(paged_attention, "MOST_TOGETHER", 3)
    monkeypatch.setattr(paged_attention, "MOST_GATHERED", 50)
    monkeypatch.setattr(paged_batch, "PASS_TOKENS", 7)
    assert written(engine, requests) == expected


@torch.no_grad()
@pytest.mark.parametrize("kind", ["qwen3", "gemma2"])
def test_a_step_leaves_no_tensor_on_the_cpu_and_never_waits_for_the_device(kind):
    """The meta device refuses both."""
    model = tiny_model(kind).to("meta")
    batch, sequences = paged_batch.PagedBatch(model, ROOMY), []
    for index, request in enumerate(greedy()[:3]):
        sequences = [*sequences[-3:], *(Continuation(request, index, n, LIMIT) for n in range(2))]
        assert batch.logits(sequences).shape == (len(sequences), VOCABULARY)
        for sequence in sequences:
            sequence.tokens.append(7)


@pytest.mark.parametrize("kind", [*ONE_OF_EACH, "cohere2", "bart"])
def test_a_sample_depends_on_neither_the_batch_nor_the_limits(kind, tokenizer):
    engine, requests = TransformersEngine(model_of(kind), tokenizer, 100, ROOMY), sampled(3, PROMPTS[:4])
    together = written(engine, requests)
    assert written(dataclasses.replace(engine, most_sequences=3), requests[::-1]) == together[::-1]
    assert written(engine, [Request(PROMPTS[1], LIMIT, [(1, 2)])]) == [together[1][3:]]
    assert written(dataclasses.replace(engine, most_sequences=1), requests[:1]) == together[:1]
    assert len({reply for replies in together for reply in replies}) > 8


@torch.no_grad()
def test_on_a_cpu_a_sequences_attention_is_the_same_to_the_bit_in_any_batch():
    torch.manual_seed(0)
    queries, keys, values = torch.randn(600, 6, 64), torch.randn(600, 2, 64), torch.randn(600, 2, 64)

    def attended(*rows):
        """Each row's prompt in one pass, and its last token in the next."""
        store, found = paged_attention.Store(), []
        store.slots = len(keys)
        reading = [paged_attention.Span(row[:-1], len(row) - 1) for row in rows]
        for spans in (reading, []), ([], [paged_attention.Span(row) for row in rows]):
            new = [span.slots[-span.new :] for span in itertools.chain(*spans)]
            inputs = (states[np.concatenate(new)] for states in (queries, keys, values))
            result = paged_attention.Pass(store, *spans, keys.device).attend(0, *inputs, 0.125, None)
            found.append(result.split(list(map(len, new))))
        return [torch.cat(parts) for parts in zip(*found, strict=True)]

    rows = np.split(np.arange(600), np.cumsum([2, 4, 11, 19, 34, 45, 98, 131]))
    assert all(torch.equal(own, *attended(row)) for row, own in zip(rows, attended(*rows), strict=True))


def test_a_sample_draws_one_number_a_token_from_its_seed():
    model, tokens, rng = model_of("llama"), [], np.random.default_rng((4, 2))
    for _ in range(LIMIT):
        logits = model(torch.tensor([PROMPTS[0] + tokens])).logits[0, -1]
        tokens.append(int(((logits / 1.5).softmax(0).cumsum(0) < rng.random()).sum()))
    assert continue_prompts(model, [Request(PROMPTS[0], LIMIT, [(4, 2)])], Sampling((), temperature=1.5)) == [
        tokens
    ]


@pytest.mark.parametrize("kind", ["llama", "bloom", "t5"])
def test_a_prompt_is_read_once_for_more_samples_than_fit(kind, tokenizer):
    model, prompt = model_of(kind), PROMPTS[1]
    table = (model.get_encoder() if kind == "t5" else model).get_input_embeddings()
    read, hook = watch(table, lambda states: states.shape[0] * states.shape[1])
    with hook:
        written(TransformersEngine(model, tokenizer, 2, ROOMY), sampled(6, [prompt], limit=1))
    # With the paged cache, each sample reads the last token for itself. One token tries the library's cache.
    assert sum(read) == len(prompt) + {"llama": 6, "bloom": 1, "t5": 0}[kind]


@pytest.mark.parametrize("as_embeddings", [False, True])
def test_an_opening_that_prompts_share_is_read_once(as_embeddings):
    model, prompts = model_of("qwen2"), [PROMPTS[1] + prompt for prompt in PROMPTS[:5]]
    given = [model.get_input_embeddings().weight[prompt] for prompt in prompts] if as_embeddings else prompts
    read, hook = watch(model.model.layers[0].mlp.up_proj, len)
    with hook:
        found = continue_prompts(model, greedy(given), SAMPLING)
    assert found == [stock(model, prompt) for prompt in prompts]
    assert read[0] == len(PROMPTS[1]) + sum(map(len, PROMPTS[:5]))


@pytest.mark.parametrize("kind", ["llama", "bloom", "t5"])
def test_a_place_is_reused_at_once_and_requests_come_as_they_finish(kind, tokenizer, monkeypatch):
    sizes = []
    monkeypatch.setattr(
        "trainers.decoding.scheduler.choose", lambda logits, *_: sizes.append(len(logits)) or [9] * len(logits)
    )
    requests = [Request(prompt, limit) for prompt, limit in zip(PROMPTS, (9, 2, 3, 1, 3), strict=False)]
    engine = TransformersEngine(model_of(kind), tokenizer, 2, ROOMY)
    steps_done = [(index, len(sizes)) for index, _ in engine.generate(requests, Sampling(()))]
    assert steps_done == [(1, 2), (2, 5), (3, 6), (0, 9), (4, 9)]
    assert sizes == [2] * 9


def test_the_cache_stays_within_its_limit_and_grows_only_as_tokens_are_written(tokenizer, monkeypatch):
    stores, store = [], paged_attention.Store
    monkeypatch.setattr(paged_batch, "Store", lambda: stores.append(store()) or stores[-1])
    model, endless = model_of("llama"), Sampling((), temperature=1.5)
    requests = sampled(2, PROMPTS[2:5], limit=40)
    read, hook = watch(model.model.layers[0].mlp.up_proj, len)
    with hook:
        expected, once = written(TransformersEngine(model, tokenizer, 9, ROOMY), requests, endless), sum(read)
        assert written(TransformersEngine(model, tokenizer, 9, 150), requests, endless) == expected
    assert sum(read) > 2 * once  # some had to make room, and were read anew
    assert stores[0].slots > stores[1].slots == 150
    written(
        TransformersEngine(model, tokenizer, 8, 10**9), [Request(PROMPTS[0], 10**6, [(n,) for n in range(100)])]
    )
    assert stores[2].slots < 500


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_sequence_that_needs_more_than_the_cache_is_decoded_alone(kind, tokenizer):
    engine = TransformersEngine(model_of(kind), tokenizer, 4, 2)
    sizes, hook = watch(engine.model.get_output_embeddings(), lambda logits: logits[..., 0].numel())
    with hook:
        alone = written(engine, greedy(PROMPTS[:2]))
    assert set(sizes) == {1}
    assert alone == written(dataclasses.replace(engine, most_tokens=ROOMY), greedy(PROMPTS[:2]))


@pytest.mark.parametrize(("kind", "lengths"), [("gpt2", [12, 2, 1]), ("bart", [12, 12, 12])])
def test_a_prompt_near_the_context_length_is_cut_off_and_one_beyond_it_is_refused(kind, lengths, tokenizer):
    model = tiny_model(kind, max_position_embeddings=13)
    requests = [Request(PROMPTS[1][:length], 50) for length in (1, 11, 13)]
    assert list(map(len, continue_prompts(model, requests, Sampling(())))) == lengths
    engine = TransformersEngine(model, tokenizer, 2, ROOMY)
    assert all(cut_off for [(_, cut_off)] in written(engine, requests, Sampling(())))
    with pytest.raises(InputError, match="14 tokens exceeds the model's context length of 13"):
        next(engine.generate([*requests, Request(PROMPTS[1][:14], 5)], SAMPLING))
    with pytest.raises(InputError, match="no tokens"):
        written(engine, [Request([], 5)])


def test_longrope_turns_each_sequence_by_its_own_length():
    rotation = {"rope_type": "longrope", "original_max_position_embeddings": 12, **FACTORS}
    model = built(
        "phi3", rope_parameters=rotation, original_max_position_embeddings=12, max_position_embeddings=64
    )
    expected = [list(prompt) for prompt in PROMPTS[:3]]
    for tokens, _ in itertools.product(expected, range(6)):
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    found = continue_prompts(model, [Request(prompt, 6) for prompt in PROMPTS[:3]], Sampling(()))
    assert found == [tokens[-6:] for tokens in expected]


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_an_adapter_that_is_not_merged_acts(kind):
    config = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    model = peft.get_peft_model(tiny_model(kind), config).eval()
    found = continue_prompts(model, greedy(PROMPTS[:3]), SAMPLING)
    assert found == [stock(model, prompt) for prompt in PROMPTS[:3]]
    assert found != continue_prompts(tiny_model(kind), greedy(PROMPTS[:3]), SAMPLING)


@pytest.mark.parametrize(("quantization", "precision"), [("4bit", "fp32"), ("none", "bf16")])
@torch.no_grad()
def test_in_fewer_bits_the_logits_are_the_librarys_beyond_rounding(quantization, precision, tmp_path):
    folder = tiny_folder(tmp_path, "qwen2", hidden_size=64, intermediate_size=64, head_dim=16, **SLIDING)
    settings = CausalSettings(name=str(folder), quantization=quantization, lora_rank=2)
    model = cast(
        weights.build(settings, Tokenizer(folder), "cpu", precision), torch.device("cpu"), precision
    ).eval()
    for name, weight in model.named_parameters():  # as built, an adapter changes nothing
        if "lora_B" in name:
            weight.normal_(std=0.03)
    decoding = weights.merged(copy.deepcopy(model), settings, precision)
    with model.disable_adapter():
        plain = model(ids := torch.tensor(PROMPTS[:1])).logits
    assert (model(ids).logits - plain).abs().max() > 1
    sequences = [Continuation(request, index, 0, LIMIT) for index, request in enumerate(greedy(PROMPTS[:3]))]
    batch = paged_batch.PagedBatch(decoding.get_base_model(), ROOMY)
    for token in (7, 8):
        expected = [model(torch.tensor([[*one.request.prompt, *one.tokens]])).logits[0, -1] for one in sequences]
        tolerance = 1e-3 if precision == "fp32" else 0.3
        torch.testing.assert_close(batch.logits(sequences), torch.stack(expected).float(), atol=tolerance, rtol=0)
        for sequence in sequences:
            sequence.tokens.append(token)


@pytest.mark.parametrize("kind", ["qwen2", "bart"])
def test_beams_are_the_librarys_without_the_models_own_penalties(kind, tokenizer, monkeypatch):
    model, requests = model_of(kind), sampled(1, PROMPTS[:5])
    early = {"early_stopping": True} if kind == "bart" else {}
    expected = as_written([stock(model, prompt, num_beams=3, **early) for prompt in PROMPTS[:5]], tokenizer)
    monkeypatch.setattr(model.generation_config, "repetition_penalty", 5.0)
    found, plain = (written(TransformersEngine(model, tokenizer, 6, ROOMY, beams), requests) for beams in (3, 1))
    assert [replies[:1] for replies in found] == expected != [replies[:1] for replies in plain]
    assert [replies[1:] for replies in found] == [replies[1:] for replies in plain]


def test_a_stop_text_ends_a_reply_before_its_limit(tokenizer):
    model = model_of("llama")
    [tokens] = continue_prompts(model, [Request(PROMPTS[0], 40)], Sampling(()))
    whole = reply_of(tokens, Sampling(()), tokenizer, 0.0).text
    stop = next(whole[n : n + 2] for n in range(3, 30) if whole[n : n + 2].isascii())
    steps, hook = watch(model.lm_head, len)
    with hook:
        found = written(
            TransformersEngine(model, tokenizer, 1, ROOMY), [Request(PROMPTS[0], 40)], Sampling((), [stop])
        )
    assert found == [[(whole.partition(stop)[0], False)]]
    assert tokenizer.decode([tokens[: len(steps)]], special=True)[0].endswith(stop)


def test_the_replies_share_the_engines_seconds_and_not_the_callers(tokenizer, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    model, seconds = model_of("llama"), {}
    requests = [Request(PROMPTS[0], 2), Request(PROMPTS[1], 5)]
    with model.lm_head.register_forward_hook(lambda *_: now.__setitem__(0, now[0] + 1)):
        for index, [reply] in TransformersEngine(model, tokenizer, 2, ROOMY).generate(requests, Sampling(())):
            seconds[index], now[0] = reply.seconds, now[0] + 100
    assert seconds == {0: 1.0, 1: 4.0}


@pytest.mark.parametrize("seed", [None, (1,)])
def test_logits_that_are_not_finite_are_no_text(seed):
    model = model_of("qwen2")
    broken = Request(torch.full((3, 32), torch.nan), 3, [seed])
    with pytest.raises(RunError, match="not finite"):
        continue_prompts(model, [Request(PROMPTS[0], 3), broken], Sampling(STOPS, top_p=0.9, top_k=5))


def test_weights_laid_out_for_a_cpu_give_the_same_logits_and_texts():
    # Only the larger matrices are copied. GPT-NeoX's have biases.
    model = built("gpt_neox", hidden_size=256, intermediate_size=512, head_dim=64).requires_grad_(False)
    for name, bias in model.named_parameters():
        if name.endswith("bias"):
            bias.normal_()
    ids = torch.tensor(PROMPTS[1:2])
    logits, texts = model(ids).logits, [stock(model, prompt) for prompt in PROMPTS[:3]]
    lay_out_for_decoding(model)
    with torch.profiler.profile() as profile:
        torch.testing.assert_close(model(ids).logits, logits, atol=1e-2, rtol=1e-3)
    assert sum(event.name == "mkldnn::_linear_pointwise" for event in profile.events()) == 6
    assert continue_prompts(model, greedy(PROMPTS[:3]), SAMPLING) == texts
