"""Each user's best items, at a cost that does not grow with the catalogue.

A search scores the *front*, a bounded number of the best-known items, in a tile. Behind the front it visits only the
items that the user's links and tokens touch, and those of a short allow list. So it is exact where the front holds the
whole assortment. Where it finds too few items for a user, it visits them all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.data.rows import Rows
from novrec.kernels.sparse import Product, links, split_products
from novrec.kernels.top import best, tiles
from novrec.ranking.dense import dots
from novrec.ranking.eligibility import Eligibility
from novrec.ranking.index import Front, Index
from novrec.ranking.novelty import Shift
from novrec.ranking.scores import Scored, Scores

ROOM = 8  # a front serves for up to this fraction of its size, and a user who may have less of it gets more
ALLOWED_BEHIND = 2048  # items of a user's allow list that are then scored, besides the front

_NO_SCALES = np.empty(0, np.float32)


@dataclass(frozen=True)
class Found:
    """A few users' scores: of the front, and of their best items behind it."""

    front: Front
    tile: Floats
    behind: Scored

    def top(self, count: int, shift: Callable[[Floats, Ints], Floats] | None = None) -> Scored:
        """`shift` gives new scores from scores and their items, which are users by places or the same for all."""
        tile, behind = self.tile, self.behind
        if shift:
            tile, behind = shift(tile, self.front.items), Scored(behind.items, shift(behind.scores, behind.items))
        places, scores = best(tile, count)
        leading = Scored(np.append(self.front.items, np.int32(-1))[places], scores)
        return leading if self.front.is_whole else leading.beside(behind).top(count)


@dataclass(frozen=True)
class Search(Scores):
    """The user side of an `Index`, for a few users."""

    index: Index
    users: int
    vectors: Sequence[Floats] = ()  # users by factors, for each of the index's
    products: Sequence[Product] = ()
    tokens: sparse.csr_array | None = None  # users by the index's tokens
    explain: Callable[[Ints], Ints] | None = None
    _found: dict[int, tuple[Found, Ints]] = field(default_factory=dict, init=False)

    def candidates(self, count: int, eligible: Eligibility) -> Ints:
        if count not in self._found:
            found = self.found(count, eligible)
            self._found[count] = found, self._completed(found.top(count).items, eligible, found.front)
        return self._found[count][1]

    def more_candidates(self, count: int, narrower: Eligibility) -> Ints:
        items = np.full((self.users, count), -1, np.int32)
        users = np.arange(self.users) if narrower.wanting is None else np.flatnonzero(narrower.wanting)
        items[users] = self._of(users).candidates(count, narrower.take(users))
        return items

    def novel_candidates(self, count: int, eligible: Eligibility, shift: Shift) -> Ints:
        self.candidates(wide := max(count, Shift.SPREAD_OVER), eligible)
        found = self._found[wide][0]
        leading = found.top(Shift.SPREAD_OVER)
        scales = shift.scales(leading.items, leading.scores)
        return found.top(count, lambda scores, items: shift.novelties.added_to(scores, scales, items)).items

    def boosted(self, boosts: Floats) -> Search:
        return replace(self, index=self.index.boosted(boosts))

    def because(self, items: Ints) -> Ints | None:
        return self.explain and self.explain(items)

    def score(self, items: Ints) -> Floats:
        products = [*self.products, *([] if self.tokens is None else [(self.tokens, self.index.by_token)])]
        sums = sum((links(*product, items).total for product in products), self.index.base[items])
        return self._scaled(sums + self._dots(items), items)

    def found(self, count: int, eligible: Eligibility, taken: Ints | None = None) -> Found:
        """The scores that hold each user's best `count` eligible items, outside those that they have `taken`."""
        index, taken = self.index, np.empty((self.users, 0), np.int32) if taken is None else taken
        front = index.fronts.of(eligible.assortment, whole=ROOM * count > index.fronts.size)
        tile, behind = self._scored(front, eligible.seen, 0 if front.is_whole else count + taken.shape[1] // 2)
        eligible.strike(tile, front.items, front.columns)
        users, places = np.nonzero((taken >= 0) & (front.columns[taken] >= 0))
        tile[users, front.columns[taken[users, places]]] = -np.inf
        if front.is_whole:
            return Found(front, tile, behind)
        if eligible.required and (narrow := ROOM * (tile > -np.inf).sum(axis=1) < len(front.items)).any():
            allowed = _allowed_behind(front, eligible, narrow)
            behind = behind.joined(Scored(allowed, self.score(allowed)))
        return Found(front, tile, behind.only(eligible.permits(behind.items) & ~behind.among(taken)))

    def _scored(self, front: Front, skipped: Rows, count: int) -> tuple[Floats, Scored]:
        index, layout = self.index, self.index.laid_out(front)
        tile = layout.panels.times(np.column_stack([*self.vectors, np.ones(self.users, np.float32)]))
        products = [*self.products, *([] if self.tokens is None else [(self.tokens, layout.by_token)])]
        priors = layout.bases, _NO_SCALES if index.scales is None else index.scales
        items, scores = split_products(products, tile, front.items, priors, (skipped.offsets, skipped.items), count)
        if index.scales is not None:
            tile *= index.scales[front.items]
        return tile, Scored(items, scores + self._scaled(self._dots(items), items))

    def _completed(self, items: Ints, eligible: Eligibility, front: Front) -> Ints:
        """A user who is short of items gets the best of the whole assortment, unless all theirs were visited."""
        short = items[:, -1] < 0
        for each in eligible.required:
            short &= (each.groups < 0) | (each.items.lengths[each.groups] > ALLOWED_BEHIND)
        if front.is_whole or not short.any():
            return items
        whole = self.index.fronts.of(eligible.assortment, whole=True)
        for users in tiles(np.flatnonzero(short), len(whole.items)):
            tile, behind = self._of(users)._scored(whole, Rows.empty(len(users)), 0)
            eligible.take(users).strike(tile, whole.items, whole.columns)
            items[users] = Found(whole, tile, behind).top(items.shape[1]).items
        return items

    def _of(self, users: Ints) -> Search:
        vectors, tokens = [each[users] for each in self.vectors], None if self.tokens is None else self.tokens[users]
        return Search(self.index, len(users), vectors, [(own[users], table) for own, table in self.products], tokens)

    def _dots(self, items: Ints) -> Floats:
        pairs = zip(self.vectors, self.index.vectors, strict=True)
        return sum((dots(*pair, items) for pair in pairs), np.zeros(items.shape, np.float32))

    def _scaled(self, scores: Floats, items: Ints) -> Floats:
        return scores if self.index.scales is None else scores * self.index.scales[items]


def _allowed_behind(front: Front, eligible: Eligibility, users: Flags) -> Ints:
    """Users by places: for the flagged ones, the best-known items behind the front of their shortest allow list."""
    lengths = [np.where(each.groups < 0, np.inf, each.items.lengths[each.groups]) for each in eligible.required]
    chosen = np.where(users & (np.min(lengths, axis=0) < np.inf), np.argmin(lengths, axis=0), -1)
    rows = {}
    for number, each in enumerate(eligible.required):
        for group in np.unique(each.groups[chosen == number]):
            row = each.items[group]
            row = row[front.columns[row] < 0]
            rows[number, group] = row[np.argsort(-front.fame[row], kind="stable")[:ALLOWED_BEHIND]]
    items = np.full((len(users), max(map(len, rows.values()), default=0)), -1, np.int32)
    for (number, group), row in rows.items():
        items[(chosen == number) & (eligible.required[number].groups == group), : len(row)] = row
    return items
