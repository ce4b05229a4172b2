"""How often two items are liked by the same user, pruned to each item's strongest pairs.

Histories are shuffled to ranges of items. A task sums one item's row at a time in a dense scratch array and keeps its
strongest entries at once, so the full counts never exist. Weights are whole multiples of `UNIT`, so sums are exact and
no partitioning can change them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Hashes, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import gathered
from novrec.data.hashing import pair_keys, uniform
from novrec.data.rows import Rows, offsets_of, run_starts, sort_key
from novrec.data.timeline import DAY
from novrec.data.trends import fade, faded_counts
from novrec.kernels.jit import lean_kernel
from novrec.kernels.simd import either
from novrec.kernels.sparse import compact
from novrec.kernels.top import gather_best, keep_best, scratch_for
from novrec.models.base import Memory
from novrec.models.ranges import item_ranges
from novrec.progress import log, step

MAX_HISTORY = 300  # likes of one user that form pairs, which bounds a user's cost
MAX_USERS = 50_000  # that are counted for one item, which bounds a task's input. Past it they are a weighted sample
FULL_WEIGHT_HISTORY = 10  # a longer history is damped
MAX_STEPS = 10  # between the baskets of an ordered pair. At the default decay the next step would weigh about 1%
SAME_BASKET = 0.5  # the weight of an ordered pair within one basket, where either may have come first
FAINTEST = 1 / 16  # a like that has faded below this forms no pairs
KEEP = 200  # with pruned counts estimated, more did not help on validation likes
PAIRS_A_LIKE = 20.0  # that a row keeps, up to its `keep`. The further pairs of an item with few likes are chance
UNIT = 2.0**-10

MAX_ENTRIES = 40_000_000  # over all tables: 320 MB, a third of Spark's default limit on results
TABLE_ENTRIES, ENTRIES_A_LIKE = 8_000_000, 2  # a table has at most the larger, so it grows only with the log
SWEPT_A_PAIR = 4  # sums that vector arithmetic sweeps in the time that it takes to note one pair's item
LIKES_PER_RANGE, LIKES_WORTH_A_TASK = 600_000, 50_000

_HISTORY_SALT, _USER_SALT = 201, 203


@dataclass(frozen=True)
class Pairing:
    """One way to count pairs."""

    keep: int = KEEP  # in each row
    decay: float | None = None  # if given, pairs run from earlier to later, and each basket between costs this factor
    half_life: float | None = None  # if given, each of a pair's two likes fades with this half-life, in days
    taken_up: float | None = None  # if given, the column's like fades instead from its first event, with this half-life


@dataclass(frozen=True)
class PairCounts:
    pairs: sparse.csr_array  # items by items, without the diagonal. Of an ordered pair, the row is the earlier item
    totals: Floats  # each item's likes, weighted as the pairs are: the diagonal
    scales: Floats  # sqrt(likes + 1) of each item. A pair's strength is its count over its column's scale
    cutoffs: Floats  # for each row, a strength that no pruned pair exceeds


@dataclass(frozen=True)
class Histories(Rows):
    """The likes that form pairs."""

    baskets: Ints  # numbered in order, across all the rows
    days: Floats  # since the like's last event
    first_days: Floats  # since its first
    multiples: Floats  # how many users this one stands for in its item's row; 0 if it is not in that item's sample


def pairs_memory(data: Dataset) -> Memory:
    entries = min(len(data.catalogue) * KEEP, int(data.counts.likes * PAIRS_A_LIKE), MAX_ENTRIES)
    return Memory(shared=8 * entries)


@step("Counting pairs of likes")
def count_pairs(data: Dataset, *pairings: Pairing) -> list[PairCounts]:
    """The counts for each pairing, in one Spark job."""
    item_likes = data.counts.item_likes
    pairs_a_like = affordable_pairs(item_likes, [each.keep for each in pairings])
    work = np.minimum(item_likes, MAX_USERS)
    per_range = min(max(int(work.sum()) // data.context.defaultParallelism + 1, LIKES_WORTH_A_TASK), LIKES_PER_RANGE)
    ranges = [range(*edges) for edges in pairwise(item_ranges(work, per_range))]
    now = data.counts.timeline.end if data.has_clock else None
    scales = [_scales(data, each) for each in pairings]
    shared = data.context.broadcast((data.catalogue.keys, item_likes, scales))

    def to_ranges(block: UserBlock) -> Iterator[tuple[int, tuple[int, Histories]]]:
        histories = histories_of(block, *shared.value[:2], now)
        sampled = histories.multiples > 0
        homes = np.searchsorted([each.stop for each in ranges], histories.items[sampled], "right")
        users = Rows.grouped(homes, histories.owners[sampled], len(ranges))
        return ((part, (block.index, histories.take(users[part]))) for part in range(len(ranges)))

    def summed(part: int, received: Iterable[list[tuple[int, Histories]]]) -> list[list[PairCounts]]:
        histories = _joined([each for _, each in sorted(next(iter(received)), key=lambda pair: pair[0])])
        ways = zip(pairings, shared.value[2], strict=True)
        return [[pair_rows(histories, ranges[part], *way, pairs_a_like) for way in ways]]

    parts = gathered(data.blocks.flatMap(to_ranges), len(ranges)).mapPartitionsWithIndex(summed).collect()
    shared.destroy()
    return [
        PairCounts(
            compact(sparse.vstack([each.pairs for each in rows])),
            np.concatenate([each.totals for each in rows]),
            its_scales,
            np.concatenate([each.cutoffs for each in rows]),
        )
        for its_scales, *rows in zip(scales, *parts, strict=True)
    ]


def affordable_pairs(item_likes: Ints, keeps: Sequence[int]) -> float:
    """PAIRS_A_LIKE, or fewer where the tables would be too large. The most liked items are the last to lose any."""
    likes, items = np.unique(item_likes, return_counts=True)
    pairs, most = PAIRS_A_LIKE, len(keeps) * max(TABLE_ENTRIES, ENTRIES_A_LIKE * item_likes.sum())
    while sum(items @ np.minimum(likes * pairs // 1, keep) for keep in keeps) > min(most, MAX_ENTRIES):
        pairs *= 0.8
    if pairs < PAIRS_A_LIKE / 2:
        log.warning(
            "%s items have likes, so each keeps %.2g pairs for each of its likes, not %g. Rare items get fewer links.",
            *(f"{np.count_nonzero(item_likes):,}", pairs, PAIRS_A_LIKE),
        )
    return pairs


def histories_of(block: UserBlock, item_keys: Hashes, item_likes: Ints, now: float | None) -> Histories:
    """At most MAX_HISTORY likes of each user: the latest, and among equals those with the lowest hashes."""
    likes, owners = block.likes, block.likes.owners
    steps, kept = likes.steps_back, likes.steps_from_end < MAX_HISTORY
    long = np.flatnonzero((likes.lengths > MAX_HISTORY)[owners])
    draws = uniform(pair_keys(block.keys[owners[long]], item_keys[likes.items[long]]), _HISTORY_SALT)
    kept[long[np.argsort(sort_key(owners[long], -steps[long], -draws))]] = kept[long]
    baskets = np.cumsum(run_starts(steps) | run_starts(owners), dtype=np.int32)
    days, first_days = (
        np.zeros(len(steps), np.float32) if now is None or times is None else ((now - times) / DAY).astype(np.float32)
        for times in (likes.last_times, likes.first_times)
    )
    multiples = np.ceil(item_likes / MAX_USERS)[likes.items]
    multiples *= uniform(block.keys, _USER_SALT)[owners] * multiples < 1
    return Histories(likes.offsets, likes.items, baskets, days, first_days, multiples.astype("f")).keep(kept)


def pair_rows(histories: Histories, items: range, pairing: Pairing, scales: Floats, pairs_a_like: float) -> PairCounts:
    """The pruned rows of a range of items, from the histories that hold any of them."""
    weights: Floats = np.ones(len(histories.items))
    if pairing.half_life:
        weights = fade(histories.days, pairing.half_life).astype(float)
        histories, weights = histories.keep(weights >= FAINTEST), _in_units(weights[weights >= FAINTEST])
    owners, baskets = histories.owners, histories.baskets
    damping = np.sqrt(FULL_WEIGHT_HISTORY / np.maximum(np.bincount(owners, weights**2), FULL_WEIGHT_HISTORY))
    ours: Flags = (items.start <= histories.items) & (histories.items < items.stop) & (histories.multiples > 0)
    entries = np.flatnonzero(ours)
    entries = entries[np.argsort(histories.items[entries].astype(np.int64) << 32 | entries)]
    rows, owners = histories.items[entries] - items.start, owners[entries]
    own_weights = _in_units(damping[owners] * weights[entries]) * histories.multiples[entries]
    firsts, ends = histories.offsets[owners], histories.offsets[owners + 1]
    by_steps: Floats = np.empty(0)
    if pairing.decay is not None:
        firsts = np.searchsorted(baskets, baskets[entries], "left")
        ends = np.minimum(ends, np.searchsorted(baskets, baskets[entries] + MAX_STEPS, "right"))
        by_steps = _in_units(np.append(SAME_BASKET, pairing.decay ** np.arange(MAX_STEPS)))

    partner_weights = (
        _in_units(fade(histories.first_days, pairing.taken_up).astype(float)) if pairing.taken_up else weights
    )
    likes, size = np.bincount(rows, minlength=len(items)), len(scales)
    keeps = np.minimum(likes * pairs_a_like, pairing.keep).astype(np.int64)
    starts, partners = np.zeros(len(items) + 1, np.int32), np.empty(keeps.sum(), np.int32)
    counts, cutoffs = np.empty(len(partners), np.float32), np.zeros(len(items), np.float32)
    _sum_rows(
        items.start,
        offsets_of(likes),
        keeps,
        (own_weights, baskets[entries], firsts, ends),
        (histories.items, partner_weights, baskets),
        by_steps,
        scales,
        (np.zeros(size), np.zeros(size + 1, np.int32), np.empty(size, np.float32), scratch_for(size, pairing.keep)),
        (starts, partners, counts, cutoffs),
    )
    pairs = sparse.csr_array((counts[: starts[-1]], partners[: starts[-1]], starts), (len(items), size))
    pairs.sort_indices()
    totals = np.bincount(rows, own_weights * weights[entries], len(items)).astype(np.float32)
    return PairCounts(compact(pairs), totals, scales[:0], cutoffs)


@lean_kernel
def _sum_rows(
    first_item: int,
    row_starts: Ints,
    keeps: Ints,
    own: tuple[Floats, Ints, Ints, Ints],
    histories: tuple[Ints, Floats, Ints],
    by_steps: Floats,
    scales: Floats,
    scratch: tuple[Floats, Ints, Floats, tuple[Ints, Floats, Floats]],
    out: tuple[Ints, Ints, Floats, Floats],
) -> None:
    """Each of a row's `own` likes pairs with a span of the `histories`: its user's likes, or those that follow it.

    For a row with many pairs it is quicker to sweep all the sums afterwards than to note which were touched.
    """
    (own_weights, own_baskets, firsts, ends), (items, weights, baskets) = own, histories
    (sums, touched, line, selection), (starts, partners, counts, cutoffs) = scratch, out
    others, strengths, _ = selection
    for row, keep in enumerate(keeps):
        likes, pairs, found = range(row_starts[row], row_starts[row + 1]), 0, np.uint32(0)
        for like in likes:
            pairs += ends[like] - firsts[like]
        sweeps = SWEPT_A_PAIR * pairs >= len(sums) and keep > 0
        for like in likes:
            own_weight, own_basket = own_weights[like], own_baskets[like]
            for other in range(np.uint64(firsts[like]), np.uint64(ends[like])):
                item, weight = np.uint32(items[other]), own_weight * weights[other]
                if len(by_steps):
                    weight *= by_steps[np.uint32(baskets[other] - own_basket)]
                if not sweeps:
                    touched[found] = item
                    found += np.uint32((sums[item] == 0) & (weight > 0))
                sums[item] += weight
        sums[first_item + row], offered = 0, np.int64(0)
        if sweeps:
            for each in range(np.uint64(len(sums))):
                line[each] = either(sums[each] > 0, np.float32(sums[each]) / scales[each], np.float32(-np.inf))
                offered += sums[each] > 0
            kept = gather_best(line, selection, keep)
        else:
            for partner in touched[:found]:
                others[offered], strengths[offered] = partner, np.float32(sums[partner]) / scales[partner]
                offered += sums[partner] > 0
            kept = keep_best(others, strengths, offered, keep)
        starts[row + 1], weakest = starts[row] + kept, np.float32(np.inf)
        for place in range(kept):
            partners[starts[row] + place], counts[starts[row] + place] = others[place], sums[others[place]]
            weakest = min(weakest, strengths[place])
        cutoffs[row] = weakest if offered > keep > 0 else 0
        for each in range(np.uint64(len(sums) if sweeps else 0)):
            sums[each] = 0
        for partner in touched[:found]:
            sums[partner] = 0


def _scales(data: Dataset, pairing: Pairing) -> Floats:
    likes: Floats = data.counts.item_likes.astype(float)
    if pairing.taken_up:
        likes = faded_counts(data.trends.first_likes, pairing.taken_up)
    elif pairing.half_life:
        likes = np.minimum(likes, faded_counts(data.trends.goals + data.trends.first_likes, pairing.half_life / 2))
    return np.sqrt(likes + 1, dtype=np.float32)


def _in_units(weights: Floats) -> Floats:
    return np.round(weights / UNIT) * UNIT


def _joined(parts: Sequence[Histories]) -> Histories:
    offsets = offsets_of(np.concatenate([part.lengths for part in parts]))
    names = "items", "days", "first_days", "multiples"
    items, days, first_days, multiples = (np.concatenate([vars(part)[name] for part in parts]) for name in names)
    baskets = np.cumsum(np.concatenate([run_starts(part.baskets) for part in parts]), dtype=np.int32)
    return Histories(offsets, items, baskets, days, first_days, multiples)
