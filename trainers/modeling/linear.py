"""Faster linear layers: oneDNN's products on a CPU, and a LoRA adapter's added in place."""

import functools
import os
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from trainers.modeling.process_state import temporarily

# Below these many rows, or weights, calling oneDNN from Python costs more than it saves.
FEWEST_ROWS, FEWEST_WEIGHTS = 32, 100_000
# oneDNN keeps a kernel for each shape, and each batch has new shapes. Its own limit of 1,024 would hold 800 MiB.
KERNELS_KEPT = dict.fromkeys(("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), "192")
# In weights: a larger model may lack the memory for a copy.
MOST_COPIED = 1_000_000_000
USUAL_ROWS = 16
LORA_LAYER = "peft.tuners.lora.layer.Linear"


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T`, by the operator that `torch.compile` uses. It reads a transposed `right` where it lies."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
    return result


class _Linear(torch.autograd.Function):
    """Torch gives fp32 products to MKL, which has half of oneDNN's speed on an AMD CPU with AVX-512.

    The bias comes first, so that gradients arrive in torch's own order. ZeRO fills its buckets in that order, and
    another worker may have too few rows to come here.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, bias: Tensor | None, weight: Tensor, total: Tensor | None) -> Tensor:
        rows = rows.contiguous()
        context.save_for_backward(rows if context.needs_input_grad[2] else None, weight)
        if total is None:
            return _product(rows, weight, bias)
        context.mark_dirty(total)
        return total.addmm_(rows, weight.T)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), wanted = context.saved_tensors, context.needs_input_grad
        gradient = gradient.contiguous()
        of_weight = weight_gradient(gradient, rows) if wanted[2] else None
        of_rows = _product(gradient, weight.T) if wanted[0] else None
        return of_rows, gradient.sum(0) if wanted[1] else None, of_weight, gradient if wanted[3] else None


_apply: Any = _Linear.apply


def _suits_onednn(rows: Tensor, weight: Tensor) -> bool:
    return rows.dtype == weight.dtype and _is_worth_onednn(rows, weight.numel())


def _is_worth_onednn(rows: Tensor, weights: int) -> bool:
    is_fp32 = rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return rows.is_cpu and is_fp32 and len(rows) >= FEWEST_ROWS and weights >= FEWEST_WEIGHTS and has_onednn()


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not _suits_onednn(rows, weight):
        return functional.linear(rows, weight, bias)
    result: Tensor = _apply(rows, bias, weight, None)
    return result


def weight_gradient(gradient: Tensor, rows: Tensor, total: Tensor | None = None) -> Tensor:
    """Of a linear layer that read `rows`. It is added to `total`, in place."""
    if not _is_worth_onednn(rows, gradient.shape[1] * rows.shape[1]):
        return gradient.T @ rows if total is None else total.addmm_(gradient.T, rows)
    # oneDNN copies a transposed left side, so that is the narrower one.
    own = _product(rows.T, gradient.T).T if gradient.shape[1] > rows.shape[1] else _product(gradient.T, rows.T)
    return own.contiguous() if total is None else total.add_(own)


@functools.cache
def has_onednn() -> bool:
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return False
    with temporarily(os.environ, **{key: os.environ.get(key, limit) for key, limit in KERNELS_KEPT.items()}):
        _product(*torch.ones(2, 1, 1, dtype=torch.float32, device="cpu"))  # the first call reads the limits
    return True


def _linear(layer: torch.nn.Linear, states: Tensor) -> Any:
    if states.ndim < 2 or not _suits_onednn(rows := states.flatten(0, -2), layer.weight):
        return type(layer).forward(layer, states)
    result = _apply(rows, layer.bias, layer.weight, None)
    # Adding in place to a view, even one of the same shape, would make autograd copy the gradient.
    return result if states.ndim == 2 else result.unflatten(0, states.shape[:-1])


def _adapted(layer: Any, states: Tensor, *more: Any, **options: Any) -> Any:
    """PEFT writes the adapter's product, scales it and adds it: three arrays as large as the output."""
    name, *others = layer.active_adapters
    is_usual = not (more or options or others or layer.merged or layer.disable_adapters or layer.lora_variant)
    if not (is_usual and name in layer.lora_A and layer.lora_A[name].weight.dtype == states.dtype):
        return type(layer).forward(layer, states, *more, **options)
    rows, down, up = states.reshape(-1, states.shape[-1]), layer.lora_A[name].weight, layer.lora_B[name].weight
    total, dropped = layer.base_layer(rows), layer.lora_dropout[name](rows)
    if _suits_onednn(rows, layer.base_layer.weight):
        total = _apply(_apply(dropped, None, down, None) * layer.scaling[name], None, up, total)
    else:
        total.addmm_(dropped @ down.T, up.T, alpha=layer.scaling[name])
    return total.view(*states.shape[:-1], -1)


def speed_up_linear_layers(model: torch.nn.Module) -> None:
    """Not for ZeRO 3, which gathers an adapter's weights only when their own module is called."""
    layer: Any
    for layer in model.modules():
        if "forward" in vars(layer):
            continue
        is_lora = f"{type(layer).__module__}.{type(layer).__name__}" == LORA_LAYER
        if is_lora and type(layer.base_layer) is torch.nn.Linear and not any(layer.lora_bias.values()):
            layer.forward = MethodType(_adapted, layer)
        elif type(layer) is torch.nn.Linear and layer.weight.numel() >= FEWEST_WEIGHTS:
            layer.forward = MethodType(_linear, layer)  # type: ignore[method-assign]


def lay_out_for_decoding(model: Any) -> Any:
    """A CPU multiplies a few rows by a matrix two or three times faster from a copy in oneDNN's blocks.

    It is for the models of transformers, and only for the layers that run at each token.
    """
    layers = {
        layer
        for part in model.modules()
        if getattr(part, "generation_config", None)
        for layer in (*part.get_decoder().modules(), part.get_output_embeddings())
        if type(layer) is torch.nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32
    }
    if torch.backends.mkldnn.is_available() and sum(layer.weight.numel() for layer in layers) <= MOST_COPIED:
        for layer in layers:
            if layer.weight.numel() >= FEWEST_WEIGHTS:
                layer.forward = _from_blocks(layer)  # type: ignore[method-assign, assignment]
    return model


def _from_blocks(layer: torch.nn.Linear) -> Callable[[Tensor], Any]:
    """It has no backward pass."""
    blocks, bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), USUAL_ROWS), layer.bias

    def product(states: Tensor) -> Any:
        if states.numel() == layer.in_features:  # one row has a kernel of its own, which rounds otherwise
            return product(torch.stack([states, states]))[0]
        return _product(states, blocks, bias)

    return product
