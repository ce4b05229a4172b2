"""The best sellers as scores: what a user with no history gets, and the ground of the baselines."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import sparse

from novrec.arrays import Ints
from novrec.data.block import UserBlock
from novrec.data.trends import BestSellers
from novrec.kernels.sparse import compact
from novrec.ranking.index import Fronts, Index
from novrec.ranking.search import Search

SEGMENT_PRIOR = 20  # likes' worth of everyone's best sellers that each segment starts from
FRONT = 8192  # a user's best sellers are among these, unless they have had nearly all of them


def sales_of(best_sellers: BestSellers, block: UserBlock, users: Ints, weight: float = 1.0) -> Search:
    """A user in a segment has its own counts, which lean on everyone's where they are few. All are times `weight`."""
    index, everyone = _index_of(best_sellers), np.full((len(users), 1), weight, np.float32)
    if index.by_token is None or block.segments is None:
        return Search(index, len(users), [everyone])
    local = np.flatnonzero(block.segments[users] >= 0)
    segments = (np.full(len(local), weight), (local, block.segments[users[local]]))
    everyone[local] *= SEGMENT_PRIOR / (best_sellers.total or 1)
    return Search(
        index, len(users), [everyone], tokens=sparse.csr_array(segments, (len(users), index.by_token.shape[0]))
    )


@lru_cache(2)
def _index_of(best_sellers: BestSellers) -> Index:
    scores, by_segment = best_sellers.scores.astype(np.float32), best_sellers.by_segment
    tokens = None if by_segment is None else compact(by_segment)
    return Index(Fronts(scores + np.float32(1e-12), FRONT), np.zeros_like(scores), [scores[:, None]], tokens)
