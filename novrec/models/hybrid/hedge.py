"""A hedge for a blend that was fitted on one stretch of days.

Whatever was special about those days, such as a holiday or a promotion, is learned too, and may not last. One strong
signal alone cannot learn it. Mixing some of that in gained up to 2% on later days of public logs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from novrec.kernels.top import best
from novrec.metrics.definitions import discounts
from novrec.models.hybrid.loss import logistic_loss
from novrec.models.hybrid.network import FEWEST_EXAMPLES, HITS_POWER, Network
from novrec.models.softmax import Examples

SHARE = 0.25
USERS, PLACES = 1500, 20  # that choose the signal, and the length of their lists
WEIGHTS = 2.0 ** np.arange(-4, 4, 0.25, dtype=np.float32)


def hedged(network: Network, parts: Sequence[Examples]) -> Network:
    """(1 - SHARE)·the network + SHARE·the one signal that ranks the examples best, at its own best weight."""
    if sum(map(len, parts)) < FEWEST_EXAMPLES:
        return network
    every = slice(None, None, -(-sum(map(len, parts)) // USERS))
    examples = Examples.joined([part.take(every) for part in parts]).reweighted(HITS_POWER)
    signal = int(np.argmax([_gain(examples, number) for number in range(len(network.names))]))
    values = examples.features[..., signal].astype(np.float32)
    linear = (1 - SHARE) * network.linear
    linear[signal] += SHARE * min(WEIGHTS, key=lambda weight: logistic_loss(weight * values, examples)[0])
    return replace(network, linear=linear, output=(1 - SHARE) * network.output)


def _gain(examples: Examples, signal: int) -> float:
    """The discounted hits of lists that are ordered by one signal. Ties go to the shortlist's last places, which are
    its weakest, so that a signal that says little gets no credit for the shortlist's own order."""
    values = np.where(examples.filled, examples.features[..., signal], -np.inf)
    places, _ = best(values[:, ::-1], PLACES)
    return float(
        ((np.take_along_axis(examples.hits[:, ::-1], places, axis=1) * (places >= 0)) @ discounts(PLACES)).sum()
    )
