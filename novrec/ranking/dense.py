"""The dense engine: user factors times item factors, a tile at a time.

With so few factors BLAS spends its time repacking the items for every tile. Here they are packed once. A score is also
summed in one fixed order, whatever the tile, so lists do not depend on how users are grouped.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.kernels.jit import lean_kernel
from novrec.kernels.simd import LANES, aligned_zeros, load, prefetch, store, total
from novrec.kernels.top import GROUP
from novrec.ranking.scores import TileScores

PANEL = LANES  # items scored at once, for each of GROUP users

STRIPE_FLOATS = 8192  # of item factors, which stay in the first-level cache while every user of the tile meets them


class Panels:
    """Item factors, packed for `times`."""

    def __init__(self, item_factors: Floats) -> None:
        self._items, factors = item_factors.shape
        whole = np.pad(item_factors, ((0, -self._items % PANEL), (0, 0))).reshape(-1, PANEL, factors)
        self._packed = aligned_zeros(len(whole) * factors, PANEL).reshape(-1)
        self._packed.reshape(-1, factors, PANEL)[:] = whole.transpose(0, 2, 1)

    def times(self, user_factors: Floats) -> Floats:
        """A tile: users by items."""
        users, items = len(user_factors), self._items
        grouped = np.zeros((users + -users % GROUP, user_factors.shape[1]), np.float32)
        grouped[:users] = user_factors
        tile = np.empty(len(grouped) * items + PANEL, np.float32)
        _multiply(grouped, self._packed, items, tile)
        return tile[: users * items].reshape(users, items)


class FactorScorer:
    """A `Scorer`."""

    def __init__(self, user_factors: Floats, item_factors: Floats, log_odds: bool = True) -> None:
        self.user_factors, self._panels, self._log_odds = user_factors, Panels(item_factors), log_odds

    def __call__(self, users: Ints) -> TileScores:
        return TileScores(self._panels.times(self.user_factors[users]), log_odds=self._log_odds)


@dataclass(frozen=True)
class SharedRows:
    """Item factors that are stored once, however many items have them."""

    table: Floats
    rows: Ints  # of each item

    def __getitem__(self, items: Ints | slice) -> Floats:
        return self.table[self.rows[items]]

    def sums(self, weights: sparse.csr_array) -> Floats:
        """Users by factors, from users by items."""
        by_row = weights.data, self.rows[weights.indices], weights.indptr
        return sparse.csr_array(by_row, (weights.shape[0], len(self.table))) @ self.table


def dots(user_factors: Floats, item_factors: Floats | SharedRows, items: Ints) -> Floats:
    """Users by places: each user's factors times those of their `items`."""
    if isinstance(item_factors, SharedRows):
        return dots(user_factors, item_factors.table, item_factors.rows[items])
    products, factors = np.empty(items.shape, np.float32), np.ascontiguousarray(user_factors, np.float32)
    _dots(factors, np.asarray(item_factors, np.float32).ravel(), np.ascontiguousarray(items, np.int32), products)
    return products


@lean_kernel
def _dots(user_factors: Floats, flat: Floats, items: Ints, products: Floats) -> None:
    """`flat` is the item factors, end to end."""
    factors = user_factors.shape[1]
    whole = factors - factors % LANES
    for user in range(len(items)):
        own = user_factors[user]
        for item in items[user]:  # ask for all the rows, and so wait for none of them alone
            for start in range(0, factors, LANES):
                prefetch(flat, max(item, 0) * factors + start)
        for place, item in enumerate(items[user]):
            first, product = max(item, 0) * factors, np.float32(0)
            if whole:
                lanes = load(own, 0) * load(flat, first)
                for start in range(LANES, whole, LANES):
                    lanes = lanes + load(own, start) * load(flat, first + start)
                product = total(lanes)
            for rest in range(whole, factors):
                product += own[rest] * flat[np.uint64(first + rest)]
            products[user, place] = product


@lean_kernel
def _multiply(users: Floats, panels: Floats, items: int, tile: Floats) -> None:
    """Panels go last to first: the last one spills into the next row, where the first then overwrites it."""
    factors = users.shape[1]
    stripe = max(1, STRIPE_FLOATS // (PANEL * factors))
    for end in range(len(panels) // (PANEL * factors), 0, -stripe):
        for user in range(0, len(users), GROUP):
            a, b, c = users[user], users[user + 1], users[user + 2]
            d, e, f = users[user + 3], users[user + 4], users[user + 5]
            for panel in range(end - 1, max(end - stripe, 0) - 1, -1):
                at = panel * PANEL * factors
                q = load(panels, at)
                sa, sb, sc, sd, se, sf = a[0] * q, b[0] * q, c[0] * q, d[0] * q, e[0] * q, f[0] * q
                for k in range(np.uint64(1), np.uint64(factors)):
                    at += PANEL
                    q = load(panels, at)
                    sa, sb, sc = sa + a[k] * q, sb + b[k] * q, sc + c[k] * q
                    sd, se, sf = sd + d[k] * q, se + e[k] * q, sf + f[k] * q
                at = user * items + panel * PANEL
                for sums in (sa, sb, sc, sd, se, sf):
                    store(tile, at, sums)
                    at += items
