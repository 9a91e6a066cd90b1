"""Resampled sums of a matrix of statistics, as matrix products over small tiles, so memory is bounded."""

from collections.abc import Callable, Iterator

import numpy as np

from evaluators.metrics.base import Matrix

TILE_UNITS = 1024
BLOCK_RESAMPLES = 250


def _blocks(resamples: int) -> Iterator[int]:
    return (min(BLOCK_RESAMPLES, resamples - start) for start in range(0, resamples, BLOCK_RESAMPLES))


def _tiles(units: Matrix) -> list[Matrix]:
    return [units[start : start + TILE_UNITS] for start in range(0, len(units), TILE_UNITS)]


def bootstrap_sums(units: Matrix, resamples: int, seed: int, on_block: Callable[[int], None]) -> Matrix:
    """Column sums over `len(units)` rows drawn with replacement, for each resample."""
    rng, tiles, sums = np.random.default_rng([seed, 0]), _tiles(units), []
    shares = np.array([len(tile) for tile in tiles]) / len(units)
    for block in _blocks(resamples):
        total = np.zeros((block, units.shape[1]))
        # How many draws fall in each tile, then where in it: the same law as drawing over all rows at once.
        for tile, draws in zip(tiles, rng.multinomial(len(units), shares, block).T, strict=True):
            cells = np.repeat(np.arange(block) * len(tile), draws)
            cells += rng.integers(len(tile), size=len(cells), dtype=np.uint16)
            total += np.bincount(cells, minlength=block * len(tile)).reshape(block, -1).astype(np.float64) @ tile
        sums.append(total)
        on_block(block)
    return np.concatenate(sums)


def coin_toss_sums(units: Matrix, resamples: int, seed: int, on_block: Callable[[int], None]) -> Matrix:
    """Column sums over the rows that win a fair toss, for each resample: the rows that two systems would swap."""
    rng, tiles, sums = np.random.default_rng([seed, 1]), _tiles(units), []
    for block in _blocks(resamples):
        total = np.zeros((block, units.shape[1]))
        for tile in tiles:
            tosses = rng.integers(256, size=(block, -(-len(tile) // 8)), dtype=np.uint8)
            total += np.unpackbits(tosses, axis=1, count=len(tile)).astype(np.float64) @ tile
        sums.append(total)
        on_block(block)
    return np.concatenate(sums)
