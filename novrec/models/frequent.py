"""The baseline where repeats are allowed: each user's own most frequent items, then the best sellers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from novrec.arrays import Ints
from novrec.data.block import UserBlock
from novrec.data.trends import BestSellers
from novrec.kernels.sparse import compact
from novrec.models.popular import Popular
from novrec.ranking.best_sellers import FRONT, SEGMENT_PRIOR, sales_of
from novrec.ranking.scores import NarrowScorer, Scorer, Scores

SALES_WEIGHT = 1e-3


@dataclass(frozen=True)
class Frequent(Popular):
    @staticmethod
    def scorer(block: UserBlock, best_sellers: BestSellers) -> Scorer:
        """An item scores 1 for each of the user's baskets that had it. Its counts, then its sales, add under 1 more.

        So one that the user only viewed or carted comes after those that they bought, and before the best sellers.
        """

        size = len(best_sellers.scores)
        same, weight = compact(sparse.eye_array(size)), SALES_WEIGHT / (SEGMENT_PRIOR + best_sellers.scores.max())

        def scores(users: Ints) -> Scores:
            likes, goals = block.likes.take(users), block.events.take(users).goals
            counts = np.ones(len(likes.items)) if likes.counts is None else likes.counts
            goals = goals.keep(goals.positive & np.isin(goals.pairs, likes.pairs))
            own = likes.matrix(size, 0.1 + np.log2(1 + counts) / 64) + goals.matrix(size)  # no count comes near 2⁵⁰
            return replace(sales_of(best_sellers, block, users, weight), products=[(own, same)])

        return NarrowScorer(scores, FRONT)
