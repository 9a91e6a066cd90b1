"""Lists of token ids as one tensor."""

from collections.abc import Iterator, Sequence

import numpy as np
import numpy.typing as npt
import torch

from data_pipeline.core.shards import Indices


def pad(
    sequences: Sequence[list[int] | Indices], filler: int, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Ids and their mask, as wide as the longest. The mask goes by length: padding may be the end token."""
    lengths = np.array([len(sequence) for sequence in sequences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, filler, np.int64)
    ids[mask] = np.concatenate(sequences)
    return on_device(ids, device), on_device(mask, device)


def real_places(lengths: Sequence[int]) -> Indices:
    """Where the tokens are in the flattened result of `pad`. Finding them by its mask waits for a GPU."""
    return np.flatnonzero(np.arange(max(lengths)) < np.array(lengths)[:, None])


def alike(lengths: Sequence[int], share: float) -> Iterator[slice]:
    """Runs of falling lengths that are worth padding together: the last is at least `share` of the first."""
    start = 0
    while start < len(lengths):
        end = start + sum(length >= share * lengths[start] for length in lengths[start:])
        yield slice(start, end)
        start = end


def on_device(
    values: npt.ArrayLike | torch.Tensor, device: torch.device, dtype: torch.dtype | None = None
) -> torch.Tensor:
    """Without waiting for the device. A copy from memory that is not pinned may wait, whatever it is told."""
    held = (values if isinstance(values, torch.Tensor) else torch.from_numpy(np.asarray(values))).to(dtype=dtype)
    return (held.pin_memory() if device.type == "cuda" else held).to(device, non_blocking=True)


def joined(first: torch.Tensor, second: torch.Tensor, dim: int, left: bool = False, rows: int = 0) -> torch.Tensor:
    """The `rows` of both. Along `dim`, the shorter is padded with zeros."""
    width, parts = max(first.shape[dim], second.shape[dim]), []
    for part in (first, second):
        gap = width - part.shape[dim]
        sides = (0, 0) * (part.ndim - 1 - dim) + ((gap, 0) if left else (0, gap))
        parts.append(torch.nn.functional.pad(part, sides) if gap else part)
    return torch.cat(parts, rows)
