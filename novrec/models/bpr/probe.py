"""A fixed sample of training triples, on which the driver watches the loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.data.rows import Rows
from novrec.models.bpr.local import Sgd
from novrec.models.bpr.negatives import NearItems

TRIPLES = 4096  # over all blocks
TOLERANCE = 1.02  # by how much a round may worsen the loss before its merge is suspect
MOST_HALVINGS = 6


@dataclass(frozen=True)
class Probe:
    user_factors: Floats  # one row a triple
    items: Ints  # the liked item, then the candidates

    @classmethod
    def joined(cls, probes: Sequence[Probe]) -> Probe:
        return cls(np.vstack([each.user_factors for each in probes]), np.vstack([each.items for each in probes]))

    def loss(self, item_factors: Floats) -> float:
        """The mean of -ln σ(liked item's score - highest candidate's)."""
        scores = np.einsum("tf,tcf->tc", self.user_factors, item_factors[self.items])
        return float(np.logaddexp(0, scores[:, 1:].max(axis=1) - scores[:, 0]).mean())

    def guarded(self, item_factors: Floats, step: Floats, loss_before: float) -> tuple[Floats, float]:
        """The factors after a merged step, and their loss. A step that worsens the loss is halved while that helps."""
        moved = item_factors + step
        loss = self.loss(moved)
        for halvings in range(1, MOST_HALVINGS + 1):
            if loss <= TOLERANCE * loss_before:
                break
            damped = item_factors + step / 2**halvings
            if (damped_loss := self.loss(damped)) >= loss:
                break
            moved, loss = damped, damped_loss
        return moved, loss


def draw_triples(likes: Rows, near: NearItems, sgd: Sgd, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Users, and each one's liked item and candidates, drawn much as training draws them."""
    entries = rng.integers(len(likes.items) or 1, size=count if len(likes.items) else 0)
    liked = likes.items[entries]
    pools = near.deal(liked, sgd.candidates, sgd.beta, rng)
    pool = (pools.of_item[liked] * (rng.random(len(liked)) < sgd.beta))[:, None]
    places = rng.integers(pools.offsets[pool], pools.offsets[pool + 1], size=(len(liked), sgd.candidates))
    return likes.owners[entries], np.column_stack([liked, pools.items[places]])
