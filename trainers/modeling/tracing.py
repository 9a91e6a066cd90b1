"""What a pass through a model on the meta device would allocate."""

import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx.experimental import _config as shape_rules
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from trainers.modeling.output_layer import IN_FP32_AT_ONCE, LOGITS_AT_ONCE
from trainers.modeling.process_state import temporarily


class _FusedAttention(torch.autograd.Function):
    """Keeps what a fused kernel keeps, which is no matrix of scores."""

    @staticmethod
    def forward(context: Any, *inputs: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(*inputs, result := torch.empty_like(inputs[0]))
        return result

    @staticmethod
    def backward(context: Any, *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(map(torch.empty_like, context.saved_tensors[:3]))


@contextmanager
def _kernels_of(on_gpu: bool) -> Iterator[None]:
    """In the whole process, since a function mode would be off when the backward pass runs layers again."""
    functional = vars(torch.nn.functional)
    usual = {name: functional[name] for name in ("scaled_dot_product_attention", "dropout", "rms_norm")}

    def attention(*inputs: Any, **options: Any) -> Any:
        if on_gpu or not options.get("dropout_p"):  # a CPU's fused kernel has no dropout
            return _FusedAttention.apply(*inputs[:3])
        return usual["scaled_dot_product_attention"](*inputs, **options)

    def dropout(values: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
        if on_gpu and p and training:
            return torch.native_dropout(values, p, True)[0]  # its mask has a byte for each number
        return usual["dropout"](values, p, training, inplace)

    def rms_norm(states: torch.Tensor, shape: Any, weight: torch.Tensor, eps: float) -> Any:
        if on_gpu:  # a fused layer norm keeps as much
            return torch.layer_norm(states, shape, weight, None, eps)
        return usual["rms_norm"](states, shape, None, eps) * weight

    def has_flash(call: Any) -> bool:
        return on_gpu and call.query.element_size() == 2

    with (
        temporarily(functional, scaled_dot_product_attention=attention, dropout=dropout, rms_norm=rms_norm),
        temporarily(vars(torch.backends.cuda), can_use_flash_attention=has_flash),
        temporarily(LOGITS_AT_ONCE, meta=LOGITS_AT_ONCE["cuda" if on_gpu else "cpu"]),
        # A CPU's own pieces are 14 MiB smaller, and too many to trace quickly.
        temporarily(IN_FP32_AT_ONCE, meta=IN_FP32_AT_ONCE["cuda"] if on_gpu else 8 * IN_FP32_AT_ONCE["cpu"]),
    ):
        yield


class _NoShortCuts(TorchDispatchMode):
    def __torch_dispatch__(
        self, function: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if function is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return False
        return function(*args, **(kwargs or {}))


@contextmanager
def on_shapes() -> Iterator[None]:
    """Lets a loss run with no values: a mask hides nothing, and code that asks may take no short cut."""
    with shape_rules.patch(meta_nonzero_assume_all_nonzero=True), _NoShortCuts():  # type: ignore[attr-defined]
        yield


class _Ledger(TorchDispatchMode):
    def __init__(self, held: Collection[torch.Tensor]) -> None:
        super().__init__()
        self._known = weakref.WeakSet(tensor.untyped_storage() for tensor in held)
        self._live = self.peak = 0

    def _add(self, size: int) -> None:
        self._live += size
        self.peak = max(self.peak, self._live)

    def __torch_dispatch__(
        self, function: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and (storage := tensor.untyped_storage()) not in self._known:
                self._known.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result


def activation_bytes(model: torch.nn.Module, loss: Callable[[], torch.Tensor], on_gpu: bool) -> int:
    """The peak of a forward and backward pass. A parameter's gradient counts only as it is being made."""

    def hand_over(parameter: torch.Tensor) -> None:
        parameter.grad = None

    hooks = [p.register_post_accumulate_grad_hook(hand_over) for p in model.parameters() if p.requires_grad]
    with (
        on_shapes(),
        _kernels_of(on_gpu),
        _Ledger([*model.parameters(), *model.buffers()]) as ledger,
    ):
        loss().backward()
    for hook in hooks:
        hook.remove()
    return int(ledger.peak)
