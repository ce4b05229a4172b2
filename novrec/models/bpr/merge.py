"""Merging the blocks' copies of the item factors.

Averaging the copies starves rare items, and summing their changes overshoots popular ones. This rule interpolates, for
each item and each principal axis of the user factors, by how far each block got towards its own optimum.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from novrec.arrays import Floats, Ints

# An axis with share v of the users' variance is taken to have min(1, 5·v) of the curvature. With 2, a log of cloned
# users overshoots.
STIFFNESS = 5

_BLAS = ThreadpoolController()


@dataclass(frozen=True)
class Change:
    """What one block did to the items that its samples touched."""

    items: Ints
    steps: Floats
    curvature: Floats  # Σ lr·g·(1 - g)·|p|² over each item's samples
    decay: Floats  # Σ lr·regularization
    user_gram: Floats  # Σ n·p·pᵀ over the block's users, where n is the number of their likes

    def within(self, start: int, end: int) -> Change:
        """The part for a range of items, numbered from its start."""
        part = slice(*np.searchsorted(self.items, [start, end]))
        return Change(
            self.items[part] - start, self.steps[part], self.curvature[part], self.decay[part], self.user_gram
        )


@np.errstate(all="ignore")  # the driver reports a divergence
def merged_step(changes: Sequence[Change], size: int) -> Floats:
    """How each of `size` items moves. Changes are added in the order given, so any cluster gets the same bits."""
    user_gram = np.array([change.user_gram for change in changes], np.float64).sum(axis=0)
    if not np.isfinite(user_gram).all():
        return np.full((size, len(user_gram)), np.nan, np.float32)
    variances, axes = np.linalg.eigh(user_gram)
    stiffness = np.clip(STIFFNESS * variances / max(variances.sum(), 1e-30), 0, 1).astype(np.float32)
    axes = axes.astype(np.float32)
    steps, joint, separate = np.zeros((3, size, len(axes)), np.float32)
    for change in changes:
        items = slice(None) if len(change.items) == size else change.items
        progress = change.curvature[:, None] * stiffness + change.decay[:, None]
        steps[items] += change.steps
        joint[items] += progress
        separate[items] -= np.expm1(-progress)
    with _BLAS.limit(limits=1):
        return (steps @ axes * merge_share(joint, separate)) @ axes.T


def merge_share(joint_progress: Floats, separate_gain: Floats) -> Floats:
    """The share of the blocks' summed change that an item takes: (1 - exp(-Σh)) / Σ(1 - exp(-h)).

    An item that few samples touched takes all of it; one that every block drove to its optimum takes the mean.
    """
    gain = -np.expm1(-joint_progress)
    return np.divide(gain, separate_gain, out=np.ones_like(gain), where=separate_gain > 0)
