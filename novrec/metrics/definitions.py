"""The metrics, after Vargas's thesis and RankSys.

`items` is users by list size, best first, with -1 in an empty place. Each function of it gives one value a user.
Rank k weighs w(k) = 1 / log2(k + 1).
"""

import numpy as np

from novrec.arrays import Flags, Floats, Ints
from novrec.data.genres import Genres
from novrec.data.rows import Rows, offsets_of
from novrec.kernels.jit import kernel


def discounts(size: int) -> Floats:
    return 1 / np.log2(np.arange(2, size + 2))


def hits(items: Ints, relevant: Rows) -> Flags:
    """Which places hold one of their user's relevant items."""
    found = np.zeros(items.shape, bool)
    _find(items.astype(np.int32), relevant.offsets.astype(np.int64), relevant.items.astype(np.int32), found)
    return found


def precision(items: Ints, relevant: Rows) -> Floats:
    return hits(items, relevant).mean(axis=1)


def hit_rate(items: Ints, relevant: Rows) -> Floats:
    return hits(items, relevant).any(axis=1).astype(float)


def recall(items: Ints, relevant: Rows) -> Floats:
    return _ratio(hits(items, relevant).sum(axis=1), relevant.lengths)


def ndcg(items: Ints, relevant: Rows) -> Floats:
    weights = discounts(items.shape[1])
    ideal = np.append(0, weights.cumsum())[np.minimum(relevant.lengths, len(weights))]
    return _ratio((hits(items, relevant) * weights).sum(axis=1), ideal)


def epd(items: Ints, histories: Rows, genres: Genres) -> Floats:
    """Expected profile distance: how far the listed items are from the user's history.

    The distance is linear in both genre vectors, so it is taken once, between the list's and the history's means.
    """
    counted = _described(items, genres)
    weights = counted * discounts(items.shape[1])
    shares = _ratio(weights, weights.sum(axis=1, keepdims=True))[counted]
    listed = _rows(items, counted).matrix(genres.vectors.shape[0], shares) @ genres.vectors
    profiles = genres.profiles(histories)
    comparable = counted.any(axis=1) & (np.diff(profiles.indptr) > 0)
    return comparable * np.maximum(1 - (listed * profiles).sum(axis=1), 0)


def eild(items: Ints, genres: Genres) -> Floats:
    """Expected intra-list distance: how far each listed item is from the others, the next few counting most."""
    counted, vectors = _described(items, genres), genres.vectors
    distances = _distances_to_others(
        np.where(counted, items, -1).astype(np.int32),
        discounts(items.shape[1]),
        vectors.indptr.astype(np.int64),
        vectors.indices.astype(np.int32),
        vectors.data.astype(np.float64),
        np.zeros(vectors.shape[1]),
    )
    return _discounted_mean(distances, counted)


def epc(items: Ints, item_likes: Ints, users: int) -> Floats:
    """Expected popularity complement: the share of users who have not liked the listed items."""
    return _discounted_mean(1 - item_likes[items] / max(users, 1), items >= 0)


def efd(items: Ints, item_likes: Ints) -> Floats:
    """Expected free discovery: the listed items' self-information in bits. One without likes counts as the rarest."""
    total = max(int(item_likes.sum()), 1)
    rarest = item_likes.min(where=item_likes > 0, initial=total)
    return _discounted_mean(np.log2(total / np.maximum(item_likes[items], rarest)), items >= 0)


def overlap(items: Ints, other_items: Ints) -> Ints:
    """How many items two systems' lists share."""
    return hits(items, _rows(other_items, other_items >= 0)).sum(axis=1)


def gini(times_listed: Ints) -> float:
    """0 when every item of the catalogue is listed equally often, and 1 when one item is all that is listed."""
    size, total = len(times_listed), times_listed.sum()
    if size < 2 or not total:
        return 0.0
    return float((np.arange(1 - size, size, 2) * (np.sort(times_listed) / total)).sum() / (size - 1))


def _rows(items: Ints, kept: Flags) -> Rows:
    return Rows(offsets_of(kept.sum(axis=1)), items[kept])


def _described(items: Ints, genres: Genres) -> Flags:
    return (items >= 0) & genres.described[items]


def _discounted_mean(values: Floats, counted: Flags) -> Floats:
    weights = counted * discounts(values.shape[1])
    return _ratio((values * weights).sum(axis=1), weights.sum(axis=1))


def _ratio(amounts: Floats, totals: Floats | Ints) -> Floats:
    return amounts / np.where(totals > 0, totals, 1)


@kernel
def _find(items: Ints, offsets: Ints, relevant: Ints, found: Flags) -> None:
    if not items.size:
        return
    wanted_by = np.full(items.max() + 1, -1, np.int32)
    for user in range(len(items)):
        for entry in range(offsets[user], offsets[user + 1]):
            if relevant[entry] < len(wanted_by):
                wanted_by[relevant[entry]] = user
        for place in range(items.shape[1]):
            found[user, place] = items[user, place] >= 0 and wanted_by[items[user, place]] == user


@kernel
def _distances_to_others(
    items: Ints, weights: Floats, offsets: Ints, genres: Ints, values: Floats, vector: Floats
) -> Floats:
    """For place k, the mean distance to each other place l, weighted by w(max(1, l - k)). `vector` is zeroed space."""
    users, size = items.shape
    means = np.zeros((users, size))
    totals = np.zeros(size)
    for user in range(users):
        totals[:] = 0
        for place in range(size):
            item = items[user, place]
            if item < 0:
                continue
            for entry in range(offsets[item], offsets[item + 1]):
                vector[genres[entry]] = values[entry]
            for later in range(place + 1, size):
                other = items[user, later]
                if other < 0:
                    continue
                distance = 1.0
                for entry in range(offsets[other], offsets[other + 1]):
                    distance -= vector[genres[entry]] * values[entry]
                means[user, place] += weights[later - place - 1] * distance
                totals[place] += weights[later - place - 1]
                means[user, later] += distance
                totals[later] += 1
            for entry in range(offsets[item], offsets[item + 1]):
                vector[genres[entry]] = 0
            if totals[place]:
                means[user, place] = max(means[user, place] / totals[place], 0)
    return means
