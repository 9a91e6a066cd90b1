"""The count of FLOPs, against torch's own count of the operators that run."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.utils.flop_counter import FlopCounterMode

from tests.support.architectures import WINDOW, tiny_model
from trainers.contract.protocols import RowLengths
from trainers.lm import losses
from trainers.modeling.packing import PACKED_KINDS, allow_packing
from trainers.training.resources.flops import ModelFlops, peak_flops

# In each of the tiny models: 2 layers of 4 heads of width 8, and 2 products with 2 gradients each.
PER_PAIR = 2 * 32 * 2 * 6
IDS = torch.arange(2, 22)[None]


def counted_by_torch(model, **inputs):
    """With eager attention, which works out the whole square."""
    model.set_attn_implementation("eager")
    with FlopCounterMode(display=False) as counter:
        model(**inputs).logits.sum().backward()
    return counter.get_total_flops()


@pytest.mark.parametrize(
    ("kind", "windowed"), [("llama", 0), ("qwen3", 0), ("gpt2", 0), ("gemma2", 0.5), ("mixtral", 1)]
)
def test_a_decoder_needs_what_torch_counts_less_the_masked_pairs(kind, windowed):
    model = tiny_model(kind, **{"experts_implementation": "eager"} if kind == "mixtral" else {})
    seen = torch.ones(20, 20).tril()
    hidden = 400 - (1 - windowed) * seen.sum() - windowed * seen.triu(1 - WINDOW).sum()
    expected = counted_by_torch(model, input_ids=IDS) - int(hidden * PER_PAIR)
    assert ModelFlops.within(model)([RowLengths([1], 20)]) == expected


@pytest.mark.parametrize("kind", ["t5", "bart"])
def test_an_encoder_decoder_reads_each_passage_by_itself(kind):
    model = tiny_model(kind)
    flops = ModelFlops.within(model)
    expected = counted_by_torch(model, input_ids=IDS, decoder_input_ids=IDS[:, :7]) - (7 * 6 // 2) * PER_PAIR
    assert flops([RowLengths([20], 7)]) == expected
    assert flops([RowLengths([12, 8], 7)]) == expected - 2 * 12 * 8 * PER_PAIR


def test_frozen_weights_need_no_gradient_of_their_own():
    model = get_peft_model(tiny_model("llama"), LoraConfig(r=4, target_modules="all-linear"))
    model.enable_input_require_grads()  # the count does not single the first layer out
    expected = counted_by_torch(model, input_ids=IDS) - (20 * 19 // 2) * PER_PAIR
    assert ModelFlops.within(model)([RowLengths([1], 20)]) == expected


def test_an_opening_that_rows_share_counts_once():
    prompts = [[1, 2, 3, 4], [9, 2], [1, 2, 5], [1, 2, 3, 6]]
    rows = [{"prompt": prompt, "answer": [7, 8], "scored": []} for prompt in prompts]
    model, read = allow_packing(tiny_model("llama"), PACKED_KINDS), []
    model.model.layers[0].mlp.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].shape[1]))
    losses.summed_loss(model, rows, torch.device("cpu"))
    assert read == [sum(row.sources[0] + row.target - 1 - row.shared for row in losses.row_lengths(model, rows))]
    assert read[0] < sum(len(prompt) + 1 for prompt in prompts)


def test_a_model_of_another_kind_has_no_count():
    assert ModelFlops.within(torch.nn.LSTM(2, 2)) is None
    assert ModelFlops.within(tiny_model("llama").model) is None


@pytest.mark.parametrize(
    ("card", "precision", "tflops"),
    [
        ("NVIDIA H100 80GB HBM3", "bf16", 989),
        ("NVIDIA H100 PCIe", "fp16", 756),
        ("NVIDIA H100 80GB HBM3", "fp32", 67),
        ("NVIDIA A100-SXM4-80GB", "bf16", 312),
        ("a100-40", "bf16", 312),
        ("NVIDIA L40S", "bf16", 362),
        ("NVIDIA L40", "bf16", None),
        ("NVIDIA A10G", "bf16", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "bf16", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "bf16", None),
    ],
)
def test_a_cards_peak_goes_by_whole_words_of_its_name(card, precision, tflops):
    assert peak_flops(card, precision) == (tflops and tflops * 1e12)
