"""What the blend minimises: the logistic loss of each place in a shortlist, with a free intercept for each user.

The intercept spares the network from foretelling how much a user will take, which would change no order. Where hits are
few this is the softmax loss. Where they are many, softmax goes on pushing up an item that is already sure.
"""

from __future__ import annotations

import numpy as np

from novrec.arrays import Floats
from novrec.models.softmax import Examples

NEWTON_STEPS, LONGEST_STEP = 5, 2.0
LOWEST_SCORE = -50.0  # below a user's best, so that odds never overflow when they are scaled up


def logistic_loss(scores: Floats, examples: Examples) -> tuple[float, Floats]:
    """The weighted sum, and its gradient in the scores. A user's lighter hits count as fractions of their heaviest."""
    weights = examples.hits.max(axis=1, keepdims=True).astype(scores.dtype)
    taken, scores = examples.hits.astype(scores.dtype) / weights, np.where(examples.filled, scores, -np.inf)
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), LOWEST_SCORE)
    odds = np.exp(scores) * examples.filled
    intercepts = _intercepts(odds, taken.sum(axis=1, keepdims=True))
    odds *= np.exp(intercepts)
    loss = (weights * (np.log(1 + odds) - taken * (scores + intercepts))).sum(dtype=float)
    return float(loss), weights * (odds / (1 + odds) - taken)


def _intercepts(odds: Floats, hits: Floats) -> Floats:
    """What to add to each user's log-odds so that their chances sum to their hits. It starts from softmax's answer."""
    intercepts = np.log(hits / odds.sum(axis=1, keepdims=True))
    for _ in range(NEWTON_STEPS):
        chances = 1 - 1 / (1 + np.exp(intercepts) * odds)
        slopes = (chances * (1 - chances)).sum(axis=1, keepdims=True) + 1e-6
        intercepts += ((hits - chances.sum(axis=1, keepdims=True)) / slopes).clip(-LONGEST_STEP, LONGEST_STEP)
    return intercepts
