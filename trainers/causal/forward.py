"""The forward pass of training: logits for the scored tokens alone, on packed rows where the model allows it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.core.shards import Indices
from trainers.modeling.packing import PackedMask, end_to_end, one_of_each, packs_causal_rows, positions

# The cross-entropy holds this many logits in fp32 at a time. A CPU's cache has room for them.
LOGITS_AT_ONCE = {"cpu": 1 << 19, "cuda": 1 << 26}


class Layout(NamedTuple):
    """Of a row that holds a prompt and all but the last token of its target."""

    length: int
    target_tokens: int
    opening: Sequence[int] = ()
    """First tokens whose embeddings are the table's own. Rows that begin alike read them once."""
    earlier: Sequence[int] = ()
    """The positions of the prompt's tokens that are scored too. None is 0, which nothing predicts."""

    def predicting(self) -> Indices:
        target = np.arange(self.length - self.target_tokens, self.length)
        return np.concatenate([np.array(self.earlier, np.int64) - 1, target])


def target_logits(model: Any, inputs: Tensor, rows: Sequence[Layout]) -> Tensor:
    """For the scored tokens of all rows, end to end. `inputs` are ids or embeddings, padded on the right."""
    device, options = inputs.device, {}
    places = [number * inputs.shape[1] + np.arange(row.length) for number, row in enumerate(rows)]
    # If the rows stay padded they need no mask: no real token of a causal model can see the padding.
    if packs_causal_rows(model.config):
        padded, places = places, end_to_end([row.length for row in rows], [row.opening for row in rows])
        inputs = inputs.flatten(0, 1).index_select(0, one_of_each(places, padded, device))[None]
        options = PackedMask(places, places, True, device).as_arguments()
        options["position_ids"] = positions(places, device)[None]
    options["inputs_embeds" if inputs.is_floating_point() else "input_ids"] = inputs
    wanted = np.concatenate([own[row.predicting()] for own, row in zip(places, rows, strict=True)])

    def scored(_: Any, states: tuple[Tensor]) -> Tensor:
        return states[0].flatten(0, 1).index_select(0, torch.from_numpy(wanted).to(device))[None]

    # The output layer is the largest, and a prompt's positions need not pass through it.
    with model.get_output_embeddings().register_forward_pre_hook(scored):
        return Tensor.squeeze(model(**options, use_cache=False).logits, 0)


class _CrossEntropy(torch.autograd.Function):
    """It holds the logits and their gradient, in their own format. Torch's would hold three arrays in fp32."""

    @staticmethod
    def _parts(logits: Tensor, *others: Tensor) -> "zip[tuple[Tensor, ...]]":
        rows = max(LOGITS_AT_ONCE.get(logits.device.type, LOGITS_AT_ONCE["cuda"]) // logits.shape[1], 1)
        return zip(*(tensor.split(rows) for tensor in (logits, *others)), strict=True)

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor) -> Tensor:
        context.save_for_backward(logits, labels)
        parts = _CrossEntropy._parts(logits, labels[:, None])
        return -torch.cat([part.log_softmax(1, torch.float32).gather(1, own) for part, own in parts]).squeeze(1)

    @staticmethod
    def backward(context: Any, weights: Tensor) -> tuple[Tensor, None]:
        logits, labels = context.saved_tensors
        gradient = torch.empty_like(logits)
        for part, own, weight, result in _CrossEntropy._parts(logits, labels[:, None], weights[:, None], gradient):
            result.copy_(part.softmax(1, torch.float32).mul_(weight).scatter_add_(1, own, -weight))
        return gradient, None


def token_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """The negative log-likelihood of each label, in fp32."""
    losses: Tensor = _CrossEntropy.apply(logits, labels)
    return losses


def loss_on_shapes(model: Any, rows: int, tokens: int, scored: int, opening: int = 0) -> Tensor:
    """For `plan`: the loss of so many rows, each of which reads `tokens` and is scored on the last `scored`."""
    ids = torch.zeros(rows, tokens, dtype=torch.long, device="meta")
    logits = target_logits(model, ids, [Layout(tokens, scored, [0] * opening)] * rows)
    return token_losses(logits, ids.new_zeros(rows * scored)).sum()


def within(spans: Sequence[tuple[int, int]], padded: Tensor) -> Tensor:
    """A mask of one span in each row."""
    starts, ends = torch.tensor(spans, device=padded.device).T[:, :, None]
    columns = torch.arange(padded.shape[1], device=padded.device)
    return torch.logical_and(starts <= columns, columns < ends)
