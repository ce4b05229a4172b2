"""The hybrid's two stages for one block: as a scorer, and as the source of the examples that fit the blend."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.hashing import uniform
from novrec.models.hybrid.evidence import Case, Evidence
from novrec.models.hybrid.network import Network
from novrec.models.softmax import SHORTLIST, Examples, shortlist_examples
from novrec.ranking.scores import Scores
from novrec.ranking.top import best

DEEP_SHARE, THINNING = 0.2, 20  # this share of the users choose among one item in so many
ANCHORS = 20

_DEEP_SALT = 401


@dataclass(frozen=True)
class HybridScores:
    """A `Scorer`."""

    block: UserBlock
    evidence: Evidence
    network: Network

    def __call__(self, users: Ints) -> Scores:
        case, new = Case(self.evidence, users, self.block.likes.take(users)), self.evidence.new
        tile = case.first_stage()

        def both(items: Ints) -> tuple[Floats, Floats]:
            signals = case.signals(items, self.network.names)
            return self.network(signals), signals[..., self.network.names.index("translation")]

        @cache
        def offsets() -> Floats:
            anchors, _ = best(tile, ANCHORS)  # by now ranking has struck out what the user may not get
            return levelling(*both(anchors), (anchors >= 0) & ~new[anchors])

        def refine(items: Ints) -> Floats:
            """Validation rows say little of items without likes, so those keep the translation model's score."""
            blended, translated = both(items)
            is_new = new[items] & (items >= 0)
            return np.where(is_new, translated + offsets(), blended) if is_new.any() else blended

        return Scores(tile, refine, case.because, SHORTLIST)


def levelling(blended: Floats, translated: Floats, known: Floats) -> Floats:
    """What to add to each user's translation scores, so that their known items are as likely as under the blend."""
    blend, translation = (np.logaddexp.reduce(np.where(known, each, -1e4), axis=1) for each in (blended, translated))
    return (blend - translation)[:, None]


def blend_examples(block: UserBlock, evidence: Evidence, names: list[str]) -> list[Examples]:
    """Shortlists of known items. Some reach deep into the ranking, as allow lists and the novelty shift will."""

    def describe(users: Ints) -> tuple[Floats, Callable[[Ints], Floats]]:
        case = Case(evidence, users, block.likes.take(users))
        tile = case.first_stage()
        if len(evidence.new) > THINNING * SHORTLIST // 4:
            for row in np.flatnonzero(uniform(block.keys[users], _DEEP_SALT) < DEEP_SHARE):
                kept = np.zeros(tile.shape[1], bool)
                kept[int(block.keys[users[row]]) % THINNING :: THINNING] = kept[block.held_out[users[row]]] = True
                tile[row, ~kept] = -np.inf
        np.copyto(tile, -np.inf, where=evidence.new)
        return tile, lambda items: case.signals(items, names)

    return shortlist_examples(block, describe, len(evidence.new))
