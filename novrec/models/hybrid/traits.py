"""What the log says of each item, whoever the user: how liked it is, by whom, and when."""

from __future__ import annotations

from operator import add

import numpy as np
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.data.dataset import Dataset
from novrec.data.rows import Rows
from novrec.models.cocounts import PairCounts
from novrec.models.sparse_scores import compact

DAY = 86_400
SHRINKAGE = 3  # likes

Traits = dict[str, Floats]
"""Columns of the catalogue. Every one is 0 for an item without likes."""


def traits_of(data: Dataset, counts: PairCounts) -> Traits:
    likes = data.counts.item_likes
    # The totals are likes damped by their users' history lengths, so the ratio tells casual users' items from fans'.
    traits = {"likes": likes, "casualness": counts.totals / np.maximum(likes, 1)}
    if data.timed:
        size = len(likes)
        traits |= eras(likes, data.blocks.map(lambda block: day_sums(block.likes, size)).treeReduce(add))
    return {name: column.astype(np.float32) for name, column in traits.items()}


def cosines_of(pairs: sparse.csr_array, traits: Traits) -> sparse.csr_array:
    """The counts of pairs as cosines, shrunk so that a chance pair of rare items is not a close one."""
    scales = sparse.diags_array(1 / np.sqrt(traits["likes"] * traits["casualness"] + SHRINKAGE))
    return compact(scales @ pairs @ scales)


def last_days(likes: Rows) -> Floats:
    assert likes.last_times is not None
    return likes.last_times // DAY


def day_sums(likes: Rows, catalogue_size: int) -> Floats:
    """For each item, the sums of its likes' days and of their squares: whole numbers, which add up in any order."""
    days = last_days(likes)
    return np.array([np.bincount(likes.items, days**power, catalogue_size) for power in (1, 2)])


def eras(likes: Ints, sums: Floats) -> Traits:
    """The mean day of each item's likes, and their standard deviation."""
    means, squares = sums / np.maximum(likes, 1)
    return {"mean_day": means, "spread_days": np.sqrt(np.maximum(squares - means**2, 0))}
