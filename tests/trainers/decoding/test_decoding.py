"""The searches against transformers' own, and against enumeration."""

import pytest
import torch
import transformers
from transformers.modeling_outputs import BaseModelOutput

from trainers.decoding.search import Rules, beam_search, sample
from trainers.decoding.seq2seq import PlainDecoder, decoder_kind

END, WORDS = 1, 24


def random_model(kind):
    """Sharp enough that the beams part ways, and with an end token that comes early for some rows only."""
    torch.manual_seed(0)
    ids = {"vocab_size": WORDS, "pad_token_id": 0, "eos_token_id": END, "decoder_start_token_id": 0}
    if "t5" in kind:
        gated = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False} if kind == "gated-t5" else {}
        config = transformers.T5Config(d_model=32, d_ff=64, d_kv=4, num_layers=2, num_heads=4, **gated, **ids)
    else:
        sizes = {"layers": 2, "ffn_dim": 64, "attention_heads": 4}
        sides = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
        config = transformers.AutoConfig.for_model(
            kind, d_model=32, init_std=0.3, scale_embedding=True, forced_eos_token_id=None, **sides, **ids
        )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval().requires_grad_(False)
    if "t5" in kind:
        for name, parameter in model.named_parameters():
            if "layer_norm" not in name:
                parameter.normal_(std=1.5 if kind == "t5" and "shared" in name else 0.4)
    else:
        model.final_logits_bias.normal_()
    return model


@pytest.fixture(scope="module", params=["bart", "t5", "gated-t5", "mbart"])
def model(request):
    return random_model(request.param)


def sources(rows):
    torch.manual_seed(1)
    return torch.randn(rows, 14, 32), torch.arange(14) < torch.randint(2, 15, (rows, 1))


def rules(most):
    return Rules(most, lambda _, tokens: tokens == END)


def stock(model, states, mask, prefix, **search):
    written = model.generate(
        encoder_outputs=BaseModelOutput(last_hidden_state=states),
        attention_mask=mask,
        decoder_input_ids=torch.tensor([prefix] * len(states)),
        **search,
    )
    rows = written[:, len(prefix) :].tolist()
    return [row[: row.index(END) + 1] if END in row else row for row in rows]


@pytest.mark.parametrize(
    ("beams", "penalty"), [(1, 1.0), (2, 1.0), (5, 1.0), (5, 0.0), (4, 2.0), (4, -1.0), (10, 1.0)]
)
def test_beam_search_writes_the_tokens_of_transformers(model, beams, penalty):
    states, mask = sources(16)
    search = {"num_beams": beams, "length_penalty": penalty, "early_stopping": True} if beams > 1 else {}
    expected = stock(model, states, mask, [0, 5], max_new_tokens=30, **search)
    assert len(set(map(tuple, expected))) > 1
    decoder = decoder_kind(model)(model, states, mask, [[0, 5]] * 16)
    assert beam_search(decoder, beams, penalty, rules(30)) == expected


def test_only_unknown_architectures_are_left_to_transformers(model):
    assert (decoder_kind(model) is PlainDecoder) == (model.config.model_type == "mbart")


@pytest.mark.parametrize("kind", ["bart", "t5"])
def test_prefixes_of_any_lengths_share_one_source(kind):
    model, (states, mask) = random_model(kind), sources(1)
    prefixes = [[0, *torch.randint(2, WORDS, (length,)).tolist()] for length in (0, 7, 2, 19)]
    search = {"num_beams": 3, "max_new_tokens": 20, "early_stopping": True}
    expected = [stock(model, states, mask, prefix, **search)[0] for prefix in prefixes]
    decoder = decoder_kind(model)(model, states, mask, prefixes)
    sample(decoder.fork(), torch.rand(4, 2, 20), rules(20))  # it must leave the original as it was
    assert beam_search(decoder, 3, 1.0, rules(20)) == expected


def test_beams_share_the_source_and_finished_rows_leave():
    model, (states, mask) = random_model("bart"), sources(16)
    decoder, seen = decoder_kind(model)(model, states, mask, [[0]] * 16), []

    def ends(_, tokens):
        seen.append((len(tokens), {len(keys) for keys, _ in decoder.source}))
        return tokens < 4

    beam_search(decoder, 5, 1.0, Rules(30, ends))
    assert all(copies == {rows} for rows, copies in seen)
    assert seen[0][0] == 16 > seen[-1][0]


def test_samples_follow_the_models_distribution(model):
    states, mask = sources(1)
    torch.manual_seed(2)
    decoder = decoder_kind(model)(model, states, mask, [[0]] * 200)
    drawn = [tokens for row in sample(decoder, torch.rand(200, 40, 2), rules(2)) for tokens in row]
    starts = torch.tensor([[0, token] for token in range(WORDS)])
    encoded = BaseModelOutput(last_hidden_state=states.expand(WORDS, -1, -1))
    chances = model(encoder_outputs=encoded, attention_mask=mask.expand(WORDS, -1), decoder_input_ids=starts)
    chances = chances.logits.softmax(dim=-1)
    expected, found = chances[0, 0, :, None] * chances[:, 1], torch.zeros(WORDS, WORDS)
    expected[END] = torch.eye(WORDS)[END] * chances[0, 0, END]
    for tokens in drawn:
        found[tokens[0], tokens[-1]] += 1 / len(drawn)
    assert {len(tokens) for tokens in drawn if tokens[0] == END} <= {1}
    assert ((found - expected).abs() <= 4 * (expected / len(drawn)).sqrt() + 2 / len(drawn)).all()
