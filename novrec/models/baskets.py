"""Which items are bought together: those that share more baskets than their sales alone would explain."""

from __future__ import annotations

from dataclasses import replace
from operator import add

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from scipy import sparse

from novrec.arrays import Floats
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.events import Events, Likes
from novrec.data.exchange import added_up
from novrec.data.hashing import pair_keys
from novrec.data.rows import offsets_of, run_starts, sort_key
from novrec.kernels.sparse import compact
from novrec.models.cocounts import FULL_WEIGHT_HISTORY, MAX_HISTORY, Pairing, count_pairs
from novrec.progress import step

PAIRS_KEPT = 100
LEAST_EXCESS = 1.0  # a single shared basket never reaches it, so no pair shows what one customer bought


@step("Finding what is bought together")
def bought_together(data: Dataset) -> sparse.csr_array | None:
    """Items by items. None if no basket has two items."""
    blocks, size = data.blocks.map(baskets_of).persist(StorageLevel.MEMORY_AND_DISK), len(data.catalogue)
    try:
        partners = added_up(blocks.map(lambda block: partners_of(block.likes, size)), add, 8 * size)
        if not partners.any():
            return None
        [counts] = count_pairs(replace(data, blocks=blocks, timed=False), Pairing(PAIRS_KEPT))
        return excess(counts.pairs, partners)
    finally:
        blocks.unpersist()


def baskets_of(block: UserBlock) -> UserBlock:
    """A block whose "users" are the baskets with several items.

    An item counts only in the last basket that a customer had it in, so a weekly habit is one vote, not fifty.
    """
    events = block.events.goals
    events = events.keep(events.positive)
    events = events.keep(np.roll(events.pair_starts, -1))
    times, named = events.times, events.basket_keys
    if times is None:
        basket = sort_key(events.owners, np.arange(len(events.items)) if named is None else named)
    elif named is None:
        basket = sort_key(events.owners, times)
    else:  # an event outside any named basket goes by its time
        basket = sort_key(events.owners, np.maximum(named, -1), times * (named < 0))
    order = np.argsort(basket, kind="stable")
    starts = np.flatnonzero(run_starts(basket[order]))
    lengths = np.diff(starts, append=len(order))
    items, starts = events.items[order][np.repeat(lengths > 1, lengths)], starts[lengths > 1]
    owners, offsets, count = events.owners[order[starts]], offsets_of(lengths[lengths > 1]), len(starts)
    own_keys = pair_keys(block.keys[owners], (np.arange(count) - np.searchsorted(owners, owners)).astype(np.uint64))
    contents = Events(offsets, items), Likes(offsets, items), Events.empty(count), Likes.empty(count)
    return UserBlock(block.index, pa.nulls(count), own_keys, *contents, np.zeros(count, bool))


def partners_of(baskets: Likes, catalogue_size: int) -> Floats:
    """For each item, the sum of its row of pair counts before pruning. A large basket is damped, as it is there."""
    sizes = np.minimum(baskets.lengths, MAX_HISTORY)
    weights = np.rint((sizes - 1) * np.sqrt(FULL_WEIGHT_HISTORY / np.maximum(sizes, FULL_WEIGHT_HISTORY)))
    return np.bincount(baskets.items, weights[baskets.owners], catalogue_size).astype(float)


def excess(pairs: sparse.csr_array, partners: Floats) -> sparse.csr_array:
    """(c - e) / √(e + 1) for a pair's count c, where e is the count that filling the same baskets at random gives.

    It is about the number of standard deviations by which the pair beats chance. Only clear ones are kept.
    """
    entries = pairs.tocoo()
    expected = partners[entries.row] * partners[entries.col] / partners.sum()
    scores = (entries.data - expected) / np.sqrt(expected + 1)
    clear = scores > LEAST_EXCESS
    return compact(sparse.coo_array((scores[clear], (entries.row[clear], entries.col[clear])), pairs.shape))
