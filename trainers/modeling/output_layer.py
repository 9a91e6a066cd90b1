"""An output layer and its cross-entropy together, some tokens at a time, so no matrix holds all the logits."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from data_pipeline.core.shards import Indices
from trainers.modeling.linear import linear, weight_gradient
from trainers.modeling.packing import PACKED_KINDS
from trainers.modeling.padding import on_device
from trainers.modeling.process_state import temporarily

# Each part reads all of the layer's weights, so it needs hundreds of tokens. Other devices go by "cuda".
LOGITS_AT_ONCE = {"cpu": 1 << 25, "cuda": 1 << 28}
# Of a part, this many are in fp32 at a time. A CPU's cache has room for them.
IN_FP32_AT_ONCE = {"cpu": 1 << 19, "cuda": 1 << 26}
KNOWN_KINDS = (*PACKED_KINDS, "bart", "gemma2", "t5")
"""What these do between their output layer and their logits is in `_layer_of`."""

Result = TypeVar("Result")
Reader = Callable[["OutputLayer", Tensor], Result]
"""What is wanted of an output layer, and of the states of the scored tokens."""


def _parts(limits: dict[str, int], width: int, *tensors: Tensor) -> "list[tuple[Tensor, ...]]":
    """Even stretches of the tensors' rows, each of which stands for `width` logits."""
    rows = max(limits.get(tensors[0].device.type, limits["cuda"]) // width, 1)
    count = max(math.ceil(len(tensors[0]) / rows), 1)
    return list(zip(*(tensor.tensor_split(count) for tensor in tensors), strict=True))


class OutputLayer(NamedTuple):
    weight: Tensor | None = None
    """With none, the states are the logits already."""
    bias: Tensor | None = None
    scale: float = 1.0
    cap: float | None = None

    def logits(self, states: Tensor) -> Tensor:
        """All of them at once: the plain path."""
        return self._finished(states if self.weight is None else linear(states, self.weight, self.bias))

    def losses(self, states: Tensor, labels: Tensor, summed: bool = False) -> Tensor:
        """The negative log-likelihood of each label, in fp32, or their sum, whose gradient costs less."""
        has_gradient = torch.is_grad_enabled()
        trains = has_gradient and any(part is not None and part.requires_grad for part in (self.weight, self.bias))
        # A layer's gradient needs each token's weight in the loss. fp16 needs the loss scale before it rounds.
        must_wait = (trains and not summed) or states.dtype == torch.float16
        if must_wait and self.weight is not None and len(self._split(states)) == 1:
            logits = linear(states, self.weight, self.bias)  # so few are kept, and not computed twice
            return self._replace(weight=None, bias=None).losses(logits, labels, summed)
        at_once = has_gradient and not must_wait
        # The bias gets its gradient before the weight, as in `linear`: all of ZeRO's workers need one order.
        found: Tensor = _CrossEntropy.apply(states, self.bias, self.weight, self[2:], labels, summed, at_once)
        return found

    def likeliest(self, states: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The probabilities and ids of each position's likeliest tokens. The backward pass computes them again."""

        def of_part(part: Tensor) -> tuple[Tensor, ...]:
            return tuple(self.logits(part).softmax(1, torch.float32).topk(count))

        if len(parts := self._split(states)) == 1:
            found = [of_part(states)]
        else:
            found = [checkpoint(of_part, *part, use_reentrant=False, preserve_rng_state=False) for part in parts]
        shares, tokens = map(torch.cat, zip(*found, strict=True))
        return shares, tokens

    def _split(self, states: Tensor, *others: Tensor) -> list[tuple[Tensor, ...]]:
        return _parts(
            LOGITS_AT_ONCE, states.shape[1] if self.weight is None else len(self.weight), states, *others
        )

    def _finished(self, products: Tensor) -> Tensor:
        logits = products if self.scale == 1 else products.float() * self.scale
        return (logits.float() / self.cap).tanh() * self.cap if self.cap else logits

    def _cross_entropy(self, products: Tensor, labels: Tensor, factors: Tensor | None, derive: bool) -> Tensor:
        """With `derive`, the products are overwritten with their gradient."""
        logits = self._finished(products)
        shares = logits.log_softmax(1, torch.float32)
        own = shares.gather(1, labels)
        if derive and factors is None and logits is products:
            torch.exp(shares, out=products).scatter_(1, labels, own.expm1().to(products.dtype))
        elif derive:
            shares.exp_().scatter_(1, labels, own.expm1())
            if self.cap:
                shares *= 1 - (logits / self.cap).square()
            torch.mul(shares, self.scale if factors is None else factors * self.scale, out=products)
        return -own[:, 0]

    def _work_through(
        self, states: Tensor, labels: Tensor, factors: Tensor | None, wanted: Sequence[bool]
    ) -> tuple[Tensor, list[Tensor | None]]:
        """The losses, and the `wanted` gradients of their sum by `factors`: of the states, bias and weight."""
        losses, of_weight = [], None
        of_states = torch.empty_like(states)
        of_bias = torch.zeros_like(self.bias, dtype=torch.float32) if self.bias is not None and wanted[1] else None
        columns = [labels[:, None]] if factors is None else [labels[:, None], factors[:, None]]
        for part, result, *rest in self._split(states, of_states, *columns):
            products = result.copy_(part) if self.weight is None else linear(part, self.weight, self.bias)
            for piece, own, *factor in _parts(IN_FP32_AT_ONCE, products.shape[1], products, *rest):
                losses.append(self._cross_entropy(piece, own, factor[0] if factor else None, any(wanted)))
            if self.weight is not None and wanted[0]:
                result.copy_(linear(products, self.weight.T))
            if wanted[2]:
                of_weight = weight_gradient(products, part, of_weight)
            if of_bias is not None:
                of_bias += products.sum(0, dtype=torch.float32)
            del products, piece  # before the next are made
        return torch.cat(losses), [of_states if wanted[0] else None, of_bias, of_weight]


class _CrossEntropy(torch.autograd.Function):
    """The gradients are found `at_once`, while each part's logits are there, or else from computing them again."""

    @staticmethod
    def forward(context: Any, states: Tensor, *inputs: Any) -> Tensor:
        bias, weight, finish, labels, summed, at_once = inputs
        wanted = context.needs_input_grad[:3] if at_once else [False] * 3
        losses, gradients = OutputLayer(weight, bias, *finish)._work_through(states, labels, None, wanted)
        context.finish, context.at_once = finish, at_once
        context.save_for_backward(*(gradients if at_once else (states, weight, bias, labels)))
        return losses.sum() if summed else losses

    @staticmethod
    def backward(context: Any, factors: Tensor) -> tuple[Tensor | None, ...]:
        if context.at_once:
            # With an axis of its own, a factor is not rounded to the gradient's format.
            of_states, *others = context.saved_tensors
            if of_states is not None:
                of_states = torch.mul(of_states, factors.reshape(-1, 1), out=torch.empty_like(of_states))
            gradients = [of_states, *(None if own is None else own.mul_(factors.reshape(1)) for own in others)]
        else:
            states, weight, bias, labels = context.saved_tensors
            layer, wanted = OutputLayer(weight, bias, *context.finish), context.needs_input_grad[:3]
            _, gradients = layer._work_through(states, labels, factors.expand(len(states)), wanted)
        return *gradients, *[None] * 4


def losses_of(labels: Sequence[int], summed: bool = False) -> Reader[Tensor]:
    return lambda layer, states: layer.losses(states, on_device(labels, states.device, torch.long), summed)


def _layer_of(model: Any, head: torch.nn.Linear) -> OutputLayer:
    config, bias = model.config, head.bias
    if config.model_type == "bart":
        bias = model.final_logits_bias[0].to(head.weight)
    scale = 1 / config.logits_scaling if config.model_type == "granite" else 1.0
    cap = config.final_logit_softcapping if config.model_type in ("gemma2", "gemma3_text") else None
    return OutputLayer(head.weight, bias, scale, cap)


def read_output(model: Any, run: Callable[[], Tensor], scored: Indices, read: Reader[Result]) -> Result:
    """`run` is a model's forward pass, to its logits. `scored` counts the positions of all its rows, end to end.

    `read` takes the place of the output layer's own pass, around which ZeRO 3 gathers its weights, once.
    """
    head, found = model.get_output_embeddings(), []

    def choose(_: Any, states: tuple[Tensor]) -> Tensor:
        return states[0].flatten(0, 1).index_select(0, on_device(scored, states[0].device))[None]

    def instead(states: Tensor) -> Result:
        return read(_layer_of(model, head), states.squeeze(0))

    def keep(_: Any, states: tuple[Tensor], result: Result) -> Tensor:
        found.append(result)
        return torch.Tensor.new_empty(head.weight, (1, 0, head.out_features))  # the model goes on with no logits

    with head.register_forward_pre_hook(choose):
        if model.config.model_type not in KNOWN_KINDS or type(head) is not torch.nn.Linear:
            return read(OutputLayer(), run().squeeze(0))
        with temporarily(vars(head), forward=instead), head.register_forward_hook(keep):
            run()
    return found[0]
