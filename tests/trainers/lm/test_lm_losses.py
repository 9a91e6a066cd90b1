"""The loss and its gradient against transformers' own, which takes one row at a time."""

import copy

import pytest
import torch

from benchmarks.jobs import cut_to, run
from data_pipeline.core.shards import Shards
from tests.support.architectures import ENCODER_DECODERS, KINDS, VOCABULARY, tiny_config, tiny_folder, tiny_model
from tests.support.jobs import column, make_job
from trainers.causal import weights
from trainers.contract.protocols import DataShape
from trainers.lm import Lm, losses
from trainers.lm.settings import LmSettings
from trainers.modeling import linear, packing
from trainers.modeling.hardware import cast, checkpoint_activations
from trainers.modeling.tracing import activation_bytes

CPU, IGNORED = torch.device("cpu"), -100


def rows_for(model):
    """Some share an opening, two share the whole prompt, and most are longer than the sliding windows."""
    torch.manual_seed(1)
    tokens = lambda count: torch.randint(2, 256, [count]).tolist()  # noqa: E731
    opening, is_causal = tokens(5), not model.config.is_encoder_decoder
    shapes = [(opening + tokens(21), 9, [0, 3, 8, 14]), (opening, 1, []), (opening, 12, [2, 5])]
    shapes += [(opening[:2] + tokens(9), 7, []), (tokens(1), 3, []), *[([], 10, [])] * is_causal]
    return [{"prompt": prompt, "answer": tokens(n), "scored": spans * is_causal} for prompt, n, spans in shapes]


def stock_loss(model, row):
    """The summed loss, and the number of its terms."""
    ids, labels = torch.tensor([row["prompt"]]), torch.tensor([row["answer"]])
    count = labels.numel()
    if not model.config.is_encoder_decoder:
        ids = torch.tensor([row["prompt"] + row["answer"]])
        labels, spans = torch.full_like(ids, IGNORED), [*row["scored"], len(row["prompt"]), None]
        for span in map(slice, spans[::2], spans[1::2]):
            labels[0, span] = ids[0, span]
        count = int((labels[0, 1:] != IGNORED).sum())
    return model(input_ids=ids, labels=labels).loss * count, count


def both(config, lora=False, packed=True):
    """Our model and the library's, with the same weights."""
    torch.manual_seed(0)
    ours, stock = weights.from_config(copy.deepcopy(config)), weights.auto_class(config).from_config(config)
    if not packed:
        ours.set_attn_implementation(stock.config._attn_implementation)
    if lora:
        ours, stock = (weights.with_adapter(model, LmSettings(name="tiny")) for model in (ours, stock))
        for parameter in filter(lambda p: p.requires_grad, ours.parameters()):
            parameter.data.normal_(std=0.05)
    stock.load_state_dict(ours.state_dict())
    return ours.train(), stock.train()


def gradient_of(model):
    return torch.cat([p.grad.float().flatten() for p in model.parameters() if p.grad is not None])


def assert_as_the_library(ours, stock):
    rows = rows_for(ours)
    expected, counts = zip(*(stock_loss(stock, row) for row in rows), strict=True)
    assert list(map(losses.scored_tokens, rows)) == list(counts)
    found = losses.summed_loss(ours, rows, CPU)
    assert found.item() == pytest.approx(sum(expected).item(), rel=1e-5)
    (found + sum(expected)).backward()
    gradients = gradient_of(ours), gradient_of(stock)
    assert (gradients[0] - gradients[1]).abs().max() < 1e-4 * gradients[1].abs().max()


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_loss_and_gradient_are_the_librarys(kind, packed, lora):
    ours, stock = both(tiny_config(kind), lora, packed)
    assert packing.takes_packed_rows(ours.config) == (packed and kind not in ("gemma2", "t5"))
    assert_as_the_library(ours, stock)


@pytest.mark.parametrize("kind", sorted({*packing.PACKED_KINDS} - {*KINDS}))
def test_so_are_those_of_the_other_models_that_are_packed(kind):
    ours, stock = both(tiny_config(kind))
    assert packing.packs_causal_rows(ours.config)
    assert_as_the_library(ours, stock)


def test_rotary_frequencies_that_follow_the_length_are_not_packed():
    usual, growing = {"rope_theta": 1e4, "rope_type": "default"}, {"rope_type": "dynamic", "factor": 2.0}
    by_layer = {"sliding_attention": usual, "full_attention": usual | growing}
    for kind, rotation in ("llama", usual | growing), ("gemma3_text", by_layer):
        model = weights.from_config(tiny_config(kind, rope_parameters=rotation))
        assert not packing.packs_causal_rows(model.config)


def test_a_shared_opening_is_read_once_and_only_scored_tokens_reach_the_output_layer():
    model, sizes = weights.from_config(tiny_config("llama")), []
    rows = rows_for(model)
    for layer in model.get_input_embeddings(), model.get_output_embeddings():
        layer.register_forward_hook(lambda _, inputs, __: sizes.append(inputs[0].shape[1]))
    losses.summed_loss(model, rows, CPU)
    read = sum(len(row["prompt"] + row["answer"]) - 1 for row in rows)
    assert sizes == [read - 5 - 5 - 2, sum(map(losses.scored_tokens, rows))]


@pytest.mark.parametrize("recomputing", [False, True])
@pytest.mark.parametrize(("kind", "lora"), [("qwen2", False), ("qwen2", True), ("bart", True), ("t5", True)])
def test_faster_linear_layers_and_recomputed_activations_change_nothing(kind, lora, recomputing, monkeypatch):
    monkeypatch.setattr(linear, "FEWEST_WEIGHTS", 1000)  # the keys' and values' layers stay below it
    ours, stock = both(tiny_config(kind), lora)
    linear.speed_up_linear_layers(ours)
    if recomputing:
        checkpoint_activations(ours)
    calls, product = [], linear._product
    monkeypatch.setattr(linear, "_product", lambda *sides: calls.append(1) or product(*sides))
    assert_as_the_library(ours, stock)
    assert bool(calls) == linear.has_onednn()


def test_a_faster_adapter_can_be_switched_off_and_merged():
    ours, stock = both(tiny_config("llama"), lora=True)
    linear.speed_up_linear_layers(ours)
    ids = torch.arange(9)[None]
    with ours.disable_adapter(), stock.disable_adapter():
        torch.testing.assert_close(ours(ids).logits, stock(ids).logits)
    torch.testing.assert_close(ours.merge_and_unload()(ids).logits, stock(ids).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["gemma3_text", "gpt2", "t5"])
def test_bf16_is_near_fp32(kind):
    ours, stock = both(tiny_config(kind), lora=True)
    linear.speed_up_linear_layers(cast(ours, CPU, "bf16"))
    checkpoint_activations(ours)
    rows = rows_for(ours)
    found, expected = losses.summed_loss(ours, rows, CPU), sum(stock_loss(stock, row)[0] for row in rows)
    (found + expected).backward()
    assert found.dtype == torch.float32
    assert found.item() == pytest.approx(expected.item(), rel=0.01)
    assert torch.cosine_similarity(gradient_of(ours), gradient_of(stock), dim=0) > 0.97


@pytest.mark.parametrize("kind", ["llama", "gemma2", *ENCODER_DECODERS])
def test_each_rows_loss_is_its_own_in_any_number_of_passes(kind, monkeypatch):
    monkeypatch.setattr(losses, "PASS_TOKENS", 30)
    ours, stock = both(tiny_config(kind))
    rows = rows_for(ours)
    expected = [stock_loss(stock, row)[0].item() for row in rows]
    assert losses.row_losses(ours, rows, CPU) == pytest.approx(expected, rel=1e-5)
    assert losses.row_losses(ours, [{"prompt": [], "answer": [3], "scored": []}], CPU) == [0.0]


@pytest.mark.parametrize("kind", ["llama", "gemma2", *ENCODER_DECODERS])
def test_plan_traces_the_loss_with_no_weights(kind, tmp_path):
    tiny_config(kind).save_pretrained(tmp_path)
    with torch.device("meta"):
        meta = Lm(LmSettings(name=str(tmp_path))).sketch(DataShape(None, 30, 20))
    one, three = (activation_bytes(meta.model, lambda n=n: meta.loss(n), False) for n in (1, 3))
    assert meta.tokens == 50
    assert one > 2 * 20 * VOCABULARY * 4  # the logits and their gradient
    assert three == pytest.approx(3 * one, rel=0.1)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("qwen3", []),
        pytest.param("t5", ["model.lora_rank=0"], marks=pytest.mark.slow),
        pytest.param("gemma3_text", ["train.zero_stage=3"], marks=pytest.mark.slow),
        pytest.param(
            "bart", ["train.zero_stage=3", "train.activation_checkpointing=true"], marks=pytest.mark.slow
        ),
        pytest.param("llama", ["model.quantization=4bit"], marks=pytest.mark.slow),
    ],
)
def test_the_loop_logs_the_librarys_loss_and_lowers_it(kind, keys, tmp_path, group):
    base = tiny_folder(tmp_path / "base", kind)
    small = ["data.synthetic_rows=40", "train.batch_size=4", "train.micro_batch_size=3", "train.max_steps=2"]
    job = make_job(tmp_path / "run", f"model.name={base}", *keys, recipe="demo/lm", base=small)
    job = cut_to(job, range(4))
    first, second = column(run(job, group), "loss")
    stock = tiny_model(kind)
    sums, counts = zip(*(stock_loss(stock, row) for row in Shards(job.train)), strict=True)
    assert first == pytest.approx(sum(sums).item() / sum(counts), rel=0.03 if "4bit" in str(keys) else 1e-5)
    assert second < first
