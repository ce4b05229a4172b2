"""How often two items are liked by the same user: a map-reduce on Spark, combined in the mappers and pruned.

A mapper sums its users' pairs and cuts the sums into ranges of items. A reducer adds up one range and keeps each row's
strongest entries. Weights are whole multiples of `UNIT`, so sums are exact and no partitioning can change them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import add

import numpy as np
from scipy import sparse

from novrec.arrays import Floats, Hashes, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.hashing import pair_keys, uniform
from novrec.data.rows import Rows, offsets_of
from novrec.models.sparse_scores import compact, strongest
from novrec.progress import step

MAX_HISTORY = 300  # likes of one user that form pairs, which bounds a user's cost
FULL_WEIGHT_HISTORY = 10  # a longer history is damped
MAX_STEPS = 10  # between the likes of an ordered pair. At the default decay the next step would weigh about 1%
KEEP = 200  # with pruned counts estimated, more did not help on validation rows
UNIT = 2.0**-12

MAX_ENTRIES = 40_000_000  # 320 MB, a third of Spark's default limit on results
PAIRS_PER_MAPPER = 60_000_000  # small blocks are joined up to about this, so that less is shuffled
LIKES_PER_RANGE = 200_000  # at most MAX_HISTORY pairs each, so a range stays under 1 GB

_HISTORY_SALT = 201


@dataclass(frozen=True)
class PairCounts:
    pairs: sparse.csr_array  # items by items, without the diagonal. Of an ordered pair, the row is the earlier item
    totals: Floats  # each item's likes, damped as the pairs are: the diagonal
    scales: Floats  # sqrt(likes + 1) of each item. A pair's strength is its count over its column's scale
    cutoffs: Floats  # for each row, a strength that no pruned pair exceeds

    @classmethod
    def pruned(cls, sums: sparse.csr_array, first_item: int, scales: Floats, keep: int) -> PairCounts:
        """From some consecutive rows of the full counts, which this takes the diagonal out of."""
        totals, rows = sums.diagonal(first_item), np.arange(first_item, first_item + sums.shape[0], dtype=np.int32)
        sums.data[sums.indices == np.repeat(rows, np.diff(sums.indptr))] = 0
        sums.eliminate_zeros()
        pairs, cut = strongest(sums, keep, 1 / scales), np.diff(sums.indptr) > keep
        cutoffs, survivors = np.zeros(len(rows), np.float32), pairs[np.flatnonzero(cut)]
        cutoffs[cut] = (survivors.data / scales[survivors.indices]).reshape(-1, keep).min(axis=1)
        return cls(pairs, totals.astype(np.float32), scales, cutoffs)


def count_pairs(data: Dataset, decay: float | None = None, keep: int = KEEP) -> PairCounts:
    """Pairs of likes, in one Spark job. Each row keeps its `keep` strongest.

    With a `decay` the pairs run from earlier to later, and weigh `decay` times less for each like between them.
    """
    item_likes, size = data.counts.item_likes, len(data.catalogue)
    keep = max(1, min(keep, MAX_ENTRIES // max(int(np.count_nonzero(item_likes)), 1)))
    # Most likes belong to long histories: take those to be three times the mean length.
    partners = min(MAX_HISTORY, 3 * data.counts.likes // max(data.counts.users_with_likes, 1))
    mappers = max(data.context.defaultParallelism, data.counts.likes * partners // PAIRS_PER_MAPPER)
    edges = item_ranges(item_likes, LIKES_PER_RANGE)
    scales = np.sqrt(item_likes + 1, dtype=np.float32)
    shared = data.context.broadcast((data.catalogue.keys, scales))

    def count(blocks: Iterable[UserBlock]) -> Iterator[tuple[int, sparse.csr_array]]:
        histories = [capped_histories(block, shared.value[0]) for block in blocks]
        if histories:
            rows = pair_sums(_joined(histories), size, decay)
            yield from ((part, rows(slice(*edges[part : part + 2]))) for part in range(len(edges) - 1))

    def prune(part: int, sums: sparse.csr_array) -> tuple[int, sparse.csr_array, Floats, Floats]:
        kept = PairCounts.pruned(sums, edges[part], shared.value[1], keep)
        return part, kept.pairs, kept.totals, kept.cutoffs

    with step("Counting pairs of likes"):
        summed = data.blocks.coalesce(mappers).mapPartitions(count).reduceByKey(add, len(edges) - 1, partitionFunc=int)
        _, pairs, totals, cutoffs = zip(*sorted(summed.map(lambda entry: prune(*entry)).collect()), strict=True)
    shared.unpersist()
    return PairCounts(compact(sparse.vstack(pairs)), np.concatenate(totals), scales, np.concatenate(cutoffs))


def item_ranges(work: Ints, most: int) -> Ints:
    """The edges of consecutive ranges of items, each with about `most` of the work or less."""
    done = offsets_of(work)
    shares = np.linspace(0, done[-1], done[-1] // most + 2)[1:-1]
    return np.unique([0, *np.searchsorted(done, shares), len(work)])


def capped_histories(block: UserBlock, item_keys: Hashes) -> Rows:
    """At most MAX_HISTORY likes of each user: the latest in a timed log, else those with the lowest hashes."""
    likes = block.likes
    kept = likes.steps_from_end < MAX_HISTORY
    if likes.last_times is None:
        long = np.flatnonzero((likes.lengths > MAX_HISTORY)[likes.owners])
        owners = likes.owners[long]
        draws = uniform(pair_keys(block.keys[owners], item_keys[likes.items[long]]), _HISTORY_SALT)
        kept[long[np.lexsort((-draws, owners))]] = kept[long]
    return likes.keep(kept)


def pair_sums(histories: Rows, catalogue_size: int, decay: float | None) -> Callable[[slice], sparse.csr_array]:
    """A function from a range of items to those rows of the histories' pair counts, with the diagonal."""
    damping = np.sqrt(np.minimum(1, FULL_WEIGHT_HISTORY / histories.lengths[histories.owners]))
    if decay is None:
        users_of = histories.matrix(catalogue_size, _in_units(damping)).T.tocsr()
        items_of = histories.matrix(catalogue_size, np.ones(len(damping)))
        return lambda items: users_of[items] @ items_of

    following = histories.steps_from_end

    def ordered(items: slice) -> sparse.csr_array:
        earlier = np.flatnonzero((items.start <= histories.items) & (histories.items < items.stop))
        entry, steps = np.nonzero(np.arange(MAX_STEPS + 1) <= following[earlier, None])
        earlier = earlier[entry]
        weights = _in_units(damping[earlier] * decay ** np.maximum(steps - 1, 0))
        pairs = histories.items[earlier] - np.int32(items.start), histories.items[earlier + steps]
        return sparse.csr_array((weights, pairs), (items.stop - items.start, catalogue_size))

    return ordered


def _in_units(weights: Floats) -> Floats:
    return np.round(weights / UNIT) * UNIT


def _joined(parts: list[Rows]) -> Rows:
    lengths = np.concatenate([part.lengths for part in parts])
    return Rows(offsets_of(lengths), np.concatenate([part.items for part in parts]))
