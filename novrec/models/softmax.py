"""Weights for a sum of scores, fitted so that held-out likes rise to the top of validation users' shortlists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from novrec.arrays import Flags, Floats, Ints
from novrec.data.block import UserBlock
from novrec.kernels.top import tiles
from novrec.models.sparse_scores import values_at
from novrec.ranking.eligibility import Eligibility

LATER_BASKET_WEIGHT = 0.3  # of a held-out like, beside one of the basket before it, where each user has their own cut

Shortlister = Callable[[Ints, Eligibility], tuple[Ints, Callable[[Ints], Floats]]]
"""For some users of a block: their shortlists, and a function from shortlists to their features."""


@dataclass(frozen=True)
class Examples:
    """Shortlists that hold a held-out like. Every array starts with users by places."""

    features: Floats
    hits: Floats  # the weight of each place's item as a held-out like, or 0
    filled: Flags

    def __len__(self) -> int:
        return len(self.hits)

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def reweighted(self, power: float) -> Examples:
        """With the hits of a user who has n of them weighing n to that power in all, and 1 for the mean user."""
        hits = self.hits / self.hits.sum(axis=1, keepdims=True) ** (1 - power)
        return replace(self, hits=(hits / hits.sum(axis=1).mean()).astype(np.float32))

    def take(self, users: Ints | slice) -> Examples:
        return Examples(self.features[users], self.hits[users], self.filled[users])


def shortlist_examples(
    block: UserBlock, chosen: Ints, shortlists: Shortlister, width: int, repeats: bool, next_counts_most: bool = False
) -> list[Examples]:
    """Examples from some measurable users of a block, a few at a time. Flat-map this over blocks, collect, and join.

    `width` is the floats that a user takes meanwhile.
    Allow and deny lists are not applied: they say what is in stock, and nothing about taste.
    """
    parts, block = [], replace(block, restrictions={})
    for users in tiles(chosen, width):
        items, features_of = shortlists(users, Eligibility.of(block, users, repeats))
        held_out = block.held_out.take(users)
        weights = np.ones(len(held_out.items), np.float32)
        if next_counts_most:
            steps = held_out.steps_back
            weights *= LATER_BASKET_WEIGHT ** (steps[held_out.offsets[held_out.owners]] - steps)
        hits = values_at(held_out.matrix(max(items.max(), held_out.items.max()) + 1, weights), items)
        parts.append(Examples(features_of(items), hits, items >= 0).take(np.flatnonzero(hits.any(axis=1))))
    return parts


def softmax_loss(scores: Floats, examples: Examples) -> tuple[float, Floats]:
    """The hits' negative log-probabilities, weighted and summed, and the gradient of that in the scores."""
    scores = np.where(examples.filled, scores, -np.inf)
    scores -= scores.max(axis=1, keepdims=True)
    odds = np.exp(scores)
    sums = odds.sum(axis=1, keepdims=True)
    wanted, hit = examples.hits.astype(scores.dtype), examples.hits > 0
    weights = wanted.sum(axis=1, keepdims=True)
    loss = (weights * np.log(sums)).sum(dtype=float) - (wanted[hit] * scores[hit]).sum(dtype=float)
    return float(loss), weights * odds / sums - wanted


def fit_weights(parts: Sequence[Examples], prior: Floats, pull: float = 1.0, lowest: float | None = None) -> Floats:
    """The weights w >= `lowest` that minimise the loss of `features @ w`, plus pull/2 · |w - prior|².

    With no examples they are the prior, and with few they stay near it.
    """
    from scipy.optimize import minimize  # half a second that executors need not spend

    if not sum(map(len, parts)):
        return np.asarray(prior, float)
    examples = Examples.joined(parts).reweighted(0)
    features = examples.features.reshape(-1, len(prior))

    def objective(weights: Floats) -> tuple[float, Floats]:
        scores = features @ weights.astype(features.dtype)
        loss, slopes = softmax_loss(scores.reshape(examples.hits.shape), examples)
        away = weights - prior
        return loss + pull * float(away @ away) / 2, slopes.ravel() @ features + pull * away

    bounds = [(lowest, None)] * len(prior)
    with threadpool_limits(1):  # so that the machine's cores do not change the bits
        return minimize(objective, prior, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100}).x
