"""The number format, kernels and layout of weights that suit a device."""

from collections.abc import Callable
from typing import Any

import torch

from data_pipeline.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# DeepSpeed's default of 500 million elements is allocated, and cleared, however small the model.
REDUCE_BUCKET = 50_000_000


def choose_precision(asked: str, device: torch.device) -> str:
    if device.type == "cpu":
        return "fp32" if asked == "auto" else asked
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if asked == "bf16" and not has_bf16:
        raise InputError(
            f"precision=bf16: the {torch.cuda.get_device_name(device)} has no bf16. Use fp16 or auto."
        )
    return asked if asked != "auto" else "bf16" if has_bf16 else "fp16"


def allow_tf32(allowed: bool) -> None:
    """In the whole process. Left to itself, cuDNN would use it for an LSTM."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def compile_layers(model: torch.nn.Module) -> None:
    """The innermost repeated layers, which share their graphs. Passes with no gradient stay as they are."""

    def lists_in(module: torch.nn.Module) -> list[torch.nn.ModuleList]:
        return [part for part in module.modules() if isinstance(part, torch.nn.ModuleList)]

    def in_training(plain: Callable[..., Any]) -> Callable[..., Any]:
        compiled = torch.compile(plain, dynamic=True)
        return lambda *inputs, **options: (compiled if torch.is_grad_enabled() else plain)(*inputs, **options)

    for layer in {layer for layers in lists_in(model) for layer in layers if not lists_in(layer)}:
        layer.forward = in_training(layer.forward)


def cast(model: torch.nn.Module, device: torch.device, precision: str) -> torch.nn.Module:
    """As DeepSpeed does it. Buffers keep their format: rounded rotary frequencies would move every position."""
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data = parameter.data.to(DTYPES[precision])
    return model.to(device)


def lay_out_for_decoding(model: torch.nn.Module) -> torch.nn.Module:
    """A CPU multiplies a few rows by a matrix up to three times faster if the matrix is stored by columns."""
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            layer.weight = torch.nn.Parameter(layer.weight.data.T.contiguous().T, requires_grad=False)
    return model
