"""The validity head: from a statement's token embeddings to the odds that Lean accepts it.

It sees the text alone, and none of the language model's states, so only another text can raise its verdict.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.modeling.padding import on_device

# Features are summed, so that brackets can be counted. This brings a usual statement's sums near 1.
SUM_SCALE = 1 / 32


class ValidityHead(nn.Module):
    _z3_leaf = True

    def __init__(self, model_width: int, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [nn.Linear(model_width, width), nn.Linear(3 * width, width), nn.Linear(2 * width, 1)]
        )

    def forward(self, embeddings: Tensor, lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Each text's logit, twice: its gradient goes to the head alone, and to the embeddings alone."""
        weights: list[Any] = [(layer.weight, layer.bias) for layer in self.layers]
        frozen = [(weight.detach(), bias.detach()) for weight, bias in weights]
        return _logits(embeddings.detach(), lengths, weights), _logits(embeddings, lengths, frozen)


def _logits(embeddings: Tensor, lengths: Sequence[int], weights: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The texts stand end to end. Each token is read with its two neighbours."""
    enter, window, verdict = weights
    owners = on_device(np.arange(len(lengths)).repeat(lengths), embeddings.device)
    states = functional.linear(functional.layer_norm(embeddings, embeddings.shape[1:]), *enter)
    same_text = functional.pad(owners.diff() == 0, (1, 1))[: len(owners) + 1, None]
    neighbours = [states.roll(1, 0) * same_text[:-1], states, states.roll(-1, 0) * same_text[1:]]
    features = functional.gelu(functional.linear(torch.cat(neighbours, dim=1), *window))
    empty = features.new_zeros(len(lengths), features.shape[1])
    sums = empty.float().index_add(0, owners, features.float() * SUM_SCALE).to(features.dtype)
    peaks = empty.scatter_reduce(0, owners[:, None].expand_as(features), features, "amax", include_self=False)
    return functional.linear(torch.cat([sums, peaks], dim=1), *verdict)[:, 0].float()
