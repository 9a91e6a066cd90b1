"""What the model asks of an encoder and a decoder, whatever their layers are."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass
class State:
    """All that a decoder has read so far."""

    memory: list[Tensor]
    """Of the source, by row. The beams of a row share it."""
    own: list[Tensor]
    """By sequence: the beams of the first row, then those of the second, and so on."""
    position: int = 0


class DecoderStack(nn.Module):
    """Its forward pass reads the next embeddings, sequences x tokens x width, and moves a state on."""

    layers: nn.ModuleList

    def start(self, encoded: Tensor, mask: Tensor) -> State:
        raise NotImplementedError


def hiding(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Added to attention's scores, it hides the padding."""
    return torch.zeros(mask.shape, dtype=dtype, device=mask.device).masked_fill(~mask, -torch.inf)
