"""The paths that a GPU takes, on a simulated one, against the plain ones."""

import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.gpu_check.fast_paths import MODELS, check_fast_paths
from tests.support.architectures import tiny_config
from tests.support.devices import flash
from tests.support.devices.simulated import GPU, simulated_gpus
from trainers.causal import weights
from trainers.lm import losses
from trainers.modeling import hardware, linear, output_layer
from trainers.modeling.hardware import chosen_kernels
from trainers.modeling.output_layer import OutputLayer
from trainers.modeling.packing import PackedMask, end_to_end
from trainers.modeling.tracing import activation_bytes

FORWARD = torch.ops.aten._flash_attention_forward.default
CASES = [pytest.param(kind, "fp32", marks=[pytest.mark.slow] * (kind != "mistral")) for kind in MODELS]
CASES += [pytest.param(*case, marks=pytest.mark.slow) for case in [("bart", "bf16"), ("qwen3", "fp16")]]


@pytest.mark.parametrize(("kind", "precision"), CASES)
def test_losses_and_gradients_are_the_plain_paths_and_no_row_reads_another(kind, precision):
    with simulated_gpus(flash=(torch.float32, torch.bfloat16, torch.float16)):
        found = check_fast_paths(kind, GPU, precision)
    assert found["flash_attention"]
    assert found["passed"], found


@pytest.mark.slow
def test_the_check_fails_if_the_kernel_takes_all_rows_for_one(monkeypatch):
    def as_one(query, key, value, starts, key_starts, _, __, *more, **options):
        return forward(query, key, value, starts[[0, -1]], key_starts[[0, -1]], 999, 999, *more, **options)

    forward = flash.KERNELS[FORWARD]
    monkeypatch.setitem(flash.KERNELS, FORWARD, as_one)
    with simulated_gpus():
        found = check_fast_paths("bart", GPU, "bf16")
    assert (found["rows_moved"], found["passed"]) == (5, False)


@pytest.mark.parametrize(("causal", "window"), [(True, None), (True, 1), (True, 3), (False, None)])
@pytest.mark.parametrize("has_flash", [False, True])
def test_each_row_attends_as_if_alone(causal, window, has_flash):
    torch.manual_seed(0)
    queries = end_to_end([7, 3, 5, 1, 6], [[1, 2, 3], [1, 2, 3], [1, 2, 4], [], [1, 2, 4, 5]] * causal)
    keys = queries if causal else end_to_end([2, 9, 1, 4, 4])
    sizes = [(4, queries), (2, keys), (2, keys)]
    inputs = [torch.randn(1, heads, rows[-1][-1] + 1, 8, requires_grad=True) for heads, rows in sizes]
    with simulated_gpus(flash=[torch.float32] * has_flash):
        placed, mask = [part.to(GPU) for part in inputs], PackedMask(queries, keys, causal)
        found = mask.attend(None, *placed, scaling=0.3, sliding_window=window).cpu()
        for own, heard in zip(queries, keys, strict=True):
            seen = torch.ones(len(own), len(heard), dtype=torch.bool)
            seen = seen.tril().triu(1 - (window or len(own))) if causal else seen
            alone = [part[:, :, row] for part, row in zip(inputs, (own, heard, heard), strict=True)]
            expected = functional.scaled_dot_product_attention(*alone, seen, scale=0.3, enable_gqa=True)
            pair = found[:, own], expected.transpose(1, 2)
            sides = [(one, *torch.autograd.grad(one.square().sum(), inputs, retain_graph=True)) for one in pair]
            torch.testing.assert_close(*sides)


@pytest.mark.parametrize(("width", "dtype", "calls"), [(8, "bfloat16", 1), (4, "bfloat16", 0), (8, "float32", 0)])
def test_flash_attention_has_the_dropout_and_only_the_formats_and_sizes_that_it_takes(
    width, dtype, calls, monkeypatch
):
    forward, rates, places = flash.KERNELS[FORWARD], [], end_to_end([3, 2])
    monkeypatch.setitem(flash.KERNELS, FORWARD, lambda *a, **k: rates.append(a[7]) or forward(*a, **k))
    with simulated_gpus():
        inputs = torch.ones(3, 1, 2, 5, width, dtype=getattr(torch, dtype), device=GPU)
        PackedMask(places, places, True).attend(None, *inputs, dropout=0.25)
        with sdpa_kernel(SDPBackend.MATH):
            PackedMask(places, places, True).attend(None, *inputs, dropout=0.25)
    assert rates == [0.25] * calls


def test_a_job_never_has_cudnns_attention_and_gives_the_choice_back():
    with chosen_kernels(tf32=False):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        assert torch.backends.cuda.flash_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("kind", ["granite", "llama", "mixtral", "olmo2", "phi3", "qwen2", "qwen3_moe", "smollm3"])
def test_a_fused_norm_is_the_librarys(kind):
    norm = weights.from_config(tiny_config(kind, rms_norm_eps=0.1, num_hidden_layers=1)).model.norm
    assert norm.forward.__func__ is hardware._normed
    norm.weight.data.normal_()
    expected = norm(states := torch.randn(3, 32))
    with simulated_gpus():
        torch.testing.assert_close(norm.to(GPU)(states.to(GPU)).cpu(), expected)


@pytest.fixture
def _small_parts(monkeypatch):
    monkeypatch.setitem(output_layer.LOGITS_AT_ONCE, "cpu", 40 * 50)
    monkeypatch.setitem(output_layer.IN_FP32_AT_ONCE, "cpu", 7 * 50)
    monkeypatch.setattr(linear, "FEWEST_WEIGHTS", 1)


def layer_inputs(rows, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in ((rows, 8), (50, 8), (50,))]


@pytest.mark.usefixtures("_small_parts")
@pytest.mark.parametrize("rows", [9, 101])
@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("trained", [1, 3])
@pytest.mark.parametrize(("scale", "cap"), [(1.0, None), (0.5, None), (2.0, 3.0)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_the_loss_in_parts_is_torchs(rows, summed, trained, scale, cap, dtype, tolerance):
    states, *layer = inputs = [t.requires_grad_(n < trained) for n, t in enumerate(layer_inputs(rows, dtype))]
    labels, factors = torch.arange(rows) % 50, torch.rand([] if summed else rows)
    logits = functional.linear(*(part.float() for part in inputs)) * scale
    logits = cap * (logits / cap).tanh() if cap else logits
    expected = functional.cross_entropy(logits, labels, reduction="sum" if summed else "none")
    pair = OutputLayer(*layer, scale, cap).losses(states, labels, summed), expected
    sides = [(one, *torch.autograd.grad((one * factors).sum(), inputs[:trained])) for one in pair]
    for found, right in zip(*sides, strict=True):
        assert (found - right).norm() < tolerance * right.norm()


@pytest.mark.usefixtures("_small_parts")
@pytest.mark.parametrize(("size", "loss_scale"), [(1e-5, 2.0**14), (3e3, 2.0**-10)])
def test_in_fp16_the_loss_scale_keeps_the_gradient_in_range(size, loss_scale):
    states, weight, _ = layer_inputs(101)
    inputs, labels = (states.abs() * size).half(), torch.zeros(101, dtype=torch.long)
    weight = (weight * min(0.1 / size, 1)).half()
    pair = (
        OutputLayer(weight).losses(inputs, labels, summed=True),
        functional.cross_entropy(inputs.float() @ weight.float().T, labels, reduction="sum"),
    )
    found, expected = (torch.autograd.grad(loss * loss_scale, weight)[0].float() for loss in pair)
    assert (found - expected).norm() < 0.002 * expected.norm()


@pytest.mark.usefixtures("_small_parts")
def test_the_likeliest_tokens_in_parts_are_torchs():
    states, *layer = inputs = layer_inputs(101)
    pair = OutputLayer(*layer).likeliest(states, 3), functional.linear(*inputs).softmax(1).topk(3)
    torch.testing.assert_close(*((*one, *torch.autograd.grad(one[0].square().sum(), inputs)) for one in pair))


@pytest.mark.usefixtures("_small_parts")
def test_gradients_arrive_in_one_order_whatever_a_workers_rows():
    """ZeRO adds the workers' buckets as they lie."""
    order = []
    for rows in 9, 35, 101:
        states, *layer = layer_inputs(rows)
        for parameter in layer:
            parameter.register_post_accumulate_grad_hook(lambda parameter: order.append(parameter.ndim))
        OutputLayer(*layer).losses(states, torch.zeros(rows, dtype=torch.long)).sum().backward()
    assert order == [1, 2] * 3


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_no_pass_holds_all_the_logits_of_a_long_row(kind):
    tokens, vocabulary = 1500, 1 << 20
    with torch.device("meta"):
        model = weights.from_config(tiny_config(kind, vocab_size=vocabulary, num_hidden_layers=1))
    row = {"prompt": [0], "answer": [0] * tokens, "scored": []}
    held = activation_bytes(model, lambda: losses.summed_loss(model, [row], torch.device("meta")), on_gpu=True)
    assert held < tokens * vocabulary * 4 / 3
