"""Splits, duplicates and leakage, all worked out on fingerprints, so that no text stays in memory."""

from collections.abc import Mapping
from unicodedata import normalize

import numpy as np
import numpy.typing as npt

from data_pipeline.core.errors import InputError
from data_pipeline.core.hashing import fingerprint
from data_pipeline.core.settings import USUAL_NAMES
from data_pipeline.core.shards import Indices

Fingerprints = npt.NDArray[np.uint64]
Mask = npt.NDArray[np.bool_]


def split_named(label: str, own_names: Mapping[str, str], place: str) -> str:
    label = label.strip()
    alike = (split for name, split in own_names.items() if normalize("NFC", name) == normalize("NFC", label))
    split = own_names.get(label) or USUAL_NAMES.get(label.casefold()) or next(alike, None)
    if split is None:
        remedy = f"Map it with data.split_names.{label}=train|valid|test" if label else "Fill it in"
        raise InputError(
            f"{place}: the split {label!r} is not train, valid or test. "
            f"{remedy}, or ignore the column with data.columns.split=null."
        )
    return split


def shares_a_key(keys: Fingerprints, others: Fingerprints) -> Mask:
    """The rows of `keys` whose first or second key is also that of a row of `others`. Both are 2 x N."""
    return np.isin(keys[0], others[0]) | np.isin(keys[1], others[1])


def components(nodes: int, ours: Indices, theirs: Indices) -> Indices:
    """A label for each node, shared by those that a chain of these links joins."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(ours), bool), (ours, theirs)), shape=(nodes, nodes))
    return np.asarray(csgraph.connected_components(links, directed=False)[1], np.int64)


def linked_rows(keys: Fingerprints) -> Indices:
    """A label for each row, shared by those that a chain of shared keys links. `keys` is 2 x N."""
    (firsts, first), (seconds, second) = (np.unique(side, return_inverse=True) for side in keys)
    return components(len(firsts) + len(seconds), first, len(firsts) + second)[first]


def least_of_each(values: Fingerprints, labels: Indices) -> Fingerprints:
    """For each row, the least value among the rows with its label."""
    least = np.full(labels.max(initial=0) + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, labels, values)
    return least[labels]


def hold_out(groups: Fingerprints, amounts: Mapping[str, float], seed: int) -> dict[str, Mask]:
    """The rows of each held-out split. An amount below 1 is a share of the groups, and any other a number of rows.

    Each group draws a number from its key and the seed. Test takes the low ones and validation the high ones, so
    under a share, no other group and no other share can move a group.
    """
    distinct, group_of_row = np.unique(groups, return_inverse=True)
    draws = np.array([fingerprint(f"{seed} {key}") / 2**64 for key in distinct.tolist()])
    sizes, free, masks = np.bincount(group_of_row), np.ones(len(distinct), bool), {}
    for split, amount in sorted(amounts.items()):
        depth = draws if split == "test" else 1 - draws
        order = np.flatnonzero(free)[np.argsort(depth[free])]
        # A small file may draw no number within the share, and a split cannot be empty.
        within_share = order[: max(1, (depth[order] < amount).sum())]
        taken = within_share if amount < 1 else _filling(order, sizes, int(amount))
        masks[split], free[taken] = np.isin(group_of_row, taken), False
    return masks


def hold_out_by_shuffling(groups: Fingerprints, amounts: Mapping[str, float], seed: int) -> dict[str, Mask]:
    """`hold_out` for `data.version=1`: the first groups of a shuffle."""
    distinct, group_of_row = np.unique(groups, return_inverse=True)
    rank = np.random.default_rng(seed).permutation(len(distinct))[group_of_row]
    sizes, free, masks = np.bincount(rank), np.arange(len(distinct)), {}
    for split, amount in sorted(amounts.items()):
        taken = free[: max(1, round(amount * len(distinct)))] if amount < 1 else _filling(free, sizes, int(amount))
        masks[split], free = np.isin(rank, taken), np.setdiff1d(free, taken)
    return masks


def _filling(groups: Indices, sizes: Indices, rows: int) -> Indices:
    """The first groups that make up so many rows. One that would pass the number is left."""
    taken = []
    for group in groups:
        if sizes[group] <= rows:
            taken.append(group)
            rows -= sizes[group]
        if not rows:
            break
    return np.array(taken, np.int64)


def repeats(values: Fingerprints, among: Mask) -> Mask:
    """The rows of `among` whose value stands on an earlier row of it."""
    positions = np.flatnonzero(among)
    repeated = among.copy()
    repeated[positions[np.unique(values[positions], return_index=True)[1]]] = False
    return repeated
