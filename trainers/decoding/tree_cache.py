"""A decoder's keys and values as a tree: a token that several sequences share is stored once, and never moved."""

from typing import Self

import torch

from trainers.modeling.padding import joined

# A sweep copies the cache, and until the next one dead tokens cost attention.
STEPS_BETWEEN_SWEEPS = 8


class TreeCache:
    def __init__(self, real: torch.Tensor) -> None:
        """`real` marks the tokens of each row's prefix, which is padded on the right."""
        rows, length = real.shape
        self.used = length
        self.visible = real[:, None]
        """Which stored tokens each sequence has written: rows x sequences x room."""
        self.positions = torch.arange(length, device=real.device).expand(rows, -1)
        self.lengths = real.sum(dim=1)
        self._stores: list[torch.Tensor] = []
        """For each layer: keys and values x rows x heads x room x head size."""

    def store(self, layer: int, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Put in the newest tokens, and give the keys and values of them all."""
        if layer == len(self._stores):
            self._stores.append(torch.stack([keys, values]))
        else:
            newest = slice(self.used - keys.shape[2], self.used)
            self._stores[layer][0, :, :, newest], self._stores[layer][1, :, :, newest] = keys, values
        return self._stores[layer][:, :, :, : self.used]

    def branch(self, rows: torch.Tensor | None, parents: torch.Tensor) -> None:
        """Make room for a new token in each sequence. The prefix's tensors never change, so a copy shares them."""
        if rows is not None:
            self.visible, self.positions, self.lengths = (
                self.visible[rows],
                self.positions[rows],
                self.lengths[rows],
            )
        self.visible, width = self.visible.take_along_dim(parents[..., None], 1), parents.shape[1]
        if rows is not None or self.used + width > self.visible.shape[-1]:
            self._sweep(rows, width * STEPS_BETWEEN_SWEEPS)
        newest = slice(self.used, self.used + width)
        self.visible[:, :, newest] = torch.eye(width, dtype=torch.bool, device=parents.device)
        self.positions[:, newest] = self.lengths[:, None]
        self.used, self.lengths = self.used + width, self.lengths + 1

    def keep(self, rows: torch.Tensor) -> None:
        self.visible, self.positions, self.lengths = self.visible[rows], self.positions[rows], self.lengths[rows]
        self._sweep(rows, STEPS_BETWEEN_SWEEPS)

    def join(self, other: Self) -> None:
        """Put another's rows after these. Both have as many sequences in a row."""
        self.visible, self.positions = (
            joined(self.visible, other.visible, 2),
            joined(self.positions, other.positions, 1),
        )
        self.used, self.lengths = max(self.used, other.used), torch.cat([self.lengths, other.lengths])
        self._stores = [joined(*pair, 3, rows=1) for pair in zip(self._stores, other._stores, strict=True)]

    def _sweep(self, rows: torch.Tensor | None, room: int) -> None:
        """Drop the tokens that no sequence has any more."""
        alive = self.visible.any(dim=1)
        self.used = int(alive.sum(dim=1).max())
        kept = (~alive).argsort(dim=1, stable=True)[:, : self.used]
        self.visible = torch.nn.functional.pad(self.visible.take_along_dim(kept[:, None], 2), (0, room))
        self.positions = torch.nn.functional.pad(self.positions.gather(1, kept), (0, room))
        rows = torch.arange(len(kept), device=kept.device) if rows is None else rows
        self._stores = stores = list(self._stores)
        # Zeros, as rows that join have less in use, and no mask hides a NaN.
        for layer, old in enumerate(stores):
            stores[layer] = old.new_zeros(2, len(kept), old.shape[2], self.used + room, old.shape[4])
            stores[layer][:, :, :, : self.used] = old.transpose(2, 3)[:, rows[:, None], kept].transpose(2, 3)
