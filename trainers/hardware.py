"""The number format that suits a device."""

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
