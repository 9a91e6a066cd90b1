"""The number format and kernels that suit a device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import torch

from data_pipeline.core.errors import InputError
from trainers.modeling.deferred import load_onto

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# DeepSpeed's default of 500 million elements is allocated, and cleared, however small the model.
REDUCE_BUCKET = 50_000_000
PLAIN_NORMS = "Granite", "Llama", "Mistral", "Mixtral", "Olmo2", "Phi3", "Qwen2", "Qwen3", "Qwen3Moe", "SmolLM3"
"""Their RMS norms are alike. Gemma's adds 1 to its weight."""


def choose_precision(asked: str, device: torch.device) -> str:
    if device.type == "cpu":
        return "fp32" if asked == "auto" else asked
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if asked == "bf16" and not has_bf16:
        raise InputError(
            f"precision=bf16: the {torch.cuda.get_device_name(device)} has no bf16. Use fp16 or auto."
        )
    return asked if asked != "auto" else "bf16" if has_bf16 else "fp16"


@contextmanager
def chosen_kernels(tf32: bool) -> Iterator[None]:
    """The kernels of a job. Left to itself, cuDNN would use TF32 for an LSTM.

    Attention is never cuDNN's, which torch prefers on an H100: it plans again for each new shape.
    """
    backends: Any = torch.backends
    matmul, cudnn = backends.cuda.matmul, backends.cudnn
    kernels = matmul, cudnn.conv, cudnn.rnn
    earlier = [kernel.fp32_precision for kernel in kernels]
    matmul.allow_tf32 = cudnn.allow_tf32 = tf32
    had_cudnn_attention = backends.cuda.cudnn_sdp_enabled()
    backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        backends.cuda.enable_cudnn_sdp(had_cudnn_attention)
        # torch has two interfaces for this, and refuses to work if they disagree.
        matmul.allow_tf32, cudnn.allow_tf32 = (precision == "tf32" for precision in earlier[:2])
        for kernel, precision in zip(kernels, earlier, strict=True):
            kernel.fp32_precision = precision


def _normed(norm: Any, states: torch.Tensor) -> Any:
    if states.is_cpu or states.dtype != norm.weight.dtype:  # torch has no kernel for those
        return type(norm).forward(norm, states)
    return torch.nn.functional.rms_norm(states, states.shape[-1:], norm.weight, norm.variance_epsilon)


def fuse_norms(model: Any) -> None:
    """Torch's one kernel, in place of the eight of transformers, which keep the states in fp32."""
    names = {f"{family}RMSNorm" for family in PLAIN_NORMS}
    for norm in model.modules():
        if type(norm).__name__ in names and "forward" not in vars(norm):
            norm.forward = MethodType(_normed, norm)


def compile_layers(model: torch.nn.Module) -> None:
    """The innermost repeated layers, which share their graphs. Passes with no gradient stay as they are."""

    def lists_in(module: torch.nn.Module) -> list[torch.nn.ModuleList]:
        return [part for part in module.modules() if isinstance(part, torch.nn.ModuleList)]

    def in_training(plain: Callable[..., Any]) -> Callable[..., Any]:
        compiled = torch.compile(plain, dynamic=True)
        return lambda *inputs, **options: (compiled if torch.is_grad_enabled() else plain)(*inputs, **options)

    if not (innermost := {layer for layers in lists_in(model) for layer in layers if not lists_in(layer)}):
        raise InputError("train.compile=true compiles the layers of a ModuleList, and this model has none.")
    for layer in innermost:
        layer.forward = in_training(layer.forward)


def checkpoint_activations(model: Any) -> None:
    """In each model of transformers that it holds."""

    def able_parts(module: Any) -> list[Any]:
        if getattr(module, "supports_gradient_checkpointing", False):
            return [module]
        return [part for child in module.children() for part in able_parts(child)]

    if not (parts := able_parts(model)):
        raise InputError(f"train.activation_checkpointing=true: {type(model).__name__} does not support it.")
    for part in parts:
        part.activation_checkpointing_enable({"use_reentrant": False})


def cast(model: torch.nn.Module, device: torch.device, precision: str) -> torch.nn.Module:
    """As DeepSpeed does it. Buffers keep their format: rounded rotary frequencies would move every position."""
    return load_onto(model, device, DTYPES[precision])
