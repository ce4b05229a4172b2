"""The blend: a linear term plus one layer of rectified units, fitted on validation shortlists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from novrec.arrays import Floats
from novrec.models.hybrid.loss import logistic_loss
from novrec.models.softmax import Examples

# Chosen on validation likes of four public logs, where the result was flat around each of them.
EPOCHS, BATCH, FEWEST_STEPS = 24, 64, 100
PULL, LINEAR_PULL = 5.0, 1.0  # towards the prior, against the loss summed over users: the fewer, the nearer it stays
HITS_POWER = 0.5  # a user with more hits says more, but each of their hits adds less to their nDCG
FEWEST_EXAMPLES = 30  # with fewer, the prior stands
USERS_FOR_SHARES = 32
STEP = np.float32(2**-8)  # of a standard deviation

MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.99  # Adam's


@dataclass(frozen=True)
class Schedule:
    units: int
    most_steps: int
    learning_rate: float


THOROUGH = Schedule(64, 2400, 0.008)
QUICK = Schedule(32, 600, 0.008)  # about 1% less nDCG, for a log whose many users would be slow to rank
CAUTIOUS = Schedule(32, 600, 0.004)  # for few users, or one stretch of days: more would learn their quirks


@dataclass(frozen=True)
class Network:
    """With x = signals - means, the score is x·linear + max(0, x·hidden + thresholds)·output."""

    names: list[str]
    means: Floats
    linear: Floats
    hidden: Floats  # signals by units
    thresholds: Floats
    output: Floats

    def __call__(self, signals: Floats) -> Floats:
        """Scores from an array whose last axis is the signals."""
        thresholds = self.thresholds - self.means @ self.hidden
        scores, _ = _forward(signals.reshape(-1, len(self.names)), self.linear, self.hidden, thresholds, self.output)
        return (scores - self.means @ self.linear).reshape(signals.shape[:-1])

    def reading(self, names: list[str]) -> Network:
        """The network for other signals. One that has gone counts as its mean, and a new one as nothing."""
        same = np.equal.outer(np.array(names, object), np.array(self.names, object)).astype(np.float32)
        return Network(names, same @ self.means, same @ self.linear, same @ self.hidden, self.thresholds, self.output)

    def as_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Network:
        return cls(saved["names"], **{name: np.array(saved[name], np.float32) for name in saved.keys() - {"names"}})


def fit_network(
    parts: Sequence[Examples], prior: Mapping[str, float], seed: int, schedule: Schedule = CAUTIOUS
) -> Network:
    """`prior` names the signals in order, each with its weight in the linear blend that fitting starts from."""
    names, weights = list(prior), np.array(list(prior.values()), np.float32)
    if sum(map(len, parts)) < FEWEST_EXAMPLES:
        no_units = np.zeros(0, np.float32)
        return Network(names, np.zeros_like(weights), weights, np.outer(weights, no_units), no_units, no_units)
    examples = Examples.joined(parts).reweighted(HITS_POWER)
    sample = examples.take(slice(None, None, -(-len(examples) // 1000)))
    seen = sample.features[sample.filled].astype(float)
    means, spreads = seen.mean(axis=0).astype(np.float32), seen.std(axis=0).astype(np.float32)
    # A signal that hardly varied here must not be magnified, since it may vary after the finish.
    spreads = np.maximum(spreads, np.float32(0.05))
    standard = replace(examples, features=_in_steps(examples.features, means, spreads))
    with threadpool_limits(1):  # so that the machine's cores do not change the bits
        linear, hidden, thresholds, output = _descend(
            standard, weights * spreads, schedule, np.random.default_rng(seed)
        )
    return Network(names, means, linear / spreads, hidden / spreads[:, None], thresholds, output)


def shares_of(network: Network, parts: Sequence[Examples]) -> dict[str, float]:
    """How much each signal moves the scores within a shortlist, as shares of 1. Empty without examples."""
    if not sum(map(len, parts)):
        return {}
    examples = Examples.joined([part.take(slice(-(-USERS_FOR_SHARES // len(parts)))) for part in parts])
    signals = np.where(examples.filled[..., None], examples.features, examples.features[:, :1]).astype(np.float32)
    scores = network(signals)
    blanked = (np.where(flags, network.means, signals) for flags in np.eye(len(network.names), dtype=bool))
    moves = np.array([(network(each) - scores).std(axis=1).mean() for each in blanked], float)
    return dict(zip(network.names, (moves / max(moves.sum(), 1e-12)).round(3).tolist(), strict=True))


def loss_and_gradients(parameters: Sequence[Floats], examples: Examples) -> tuple[float, list[Floats]]:
    signals, output = examples.features.reshape(examples.hits.size, -1), parameters[-1]
    scores, units = _forward(signals, *parameters)
    loss, slopes = logistic_loss(scores.reshape(examples.hits.shape), examples)
    slopes = slopes.ravel()
    of_output, active = units @ slopes, np.multiply(units > 0, slopes, out=units)
    return loss, [slopes @ signals, (active @ signals).T * output, active.sum(axis=1) * output, of_output]


def _forward(
    signals: Floats, linear: Floats, hidden: Floats, thresholds: Floats, output: Floats
) -> tuple[Floats, Floats]:
    """The scores, and units by rows of `signals`: NumPy is quicker along the long side."""
    units = hidden.T @ signals.T
    units += thresholds[:, None]
    np.maximum(units, 0, out=units)
    return signals @ linear + output @ units, units


def _in_steps(signals: Floats, means: Floats, spreads: Floats) -> np.ndarray:
    """Standardised signals as 16-bit multiples of STEP, which become floats many times faster than halves do."""
    steps = np.empty(signals.shape, np.int16)
    for first in range(0, len(signals), BATCH):
        some = (signals[first : first + BATCH] - means) / (spreads * STEP)
        steps[first : first + BATCH] = np.rint(some).clip(-(2**15), 2**15 - 1)
    return steps


def _descend(examples: Examples, prior: Floats, schedule: Schedule, rng: np.random.Generator) -> list[Floats]:
    """Adam (Kingma and Ba), with a rate that falls to 0 over the second half. The features are `_in_steps`."""
    hidden = rng.standard_normal((len(prior), schedule.units), np.float32) / len(prior) ** 0.5
    parameters = [prior.copy(), hidden, *np.zeros((2, schedule.units), np.float32)]
    anchors, pulls = [prior, *map(np.zeros_like, parameters[1:])], (LINEAR_PULL, PULL, 0, PULL)
    moments = [np.zeros((2, *each.shape), np.float32) for each in parameters]
    steps = int(np.clip(EPOCHS * len(examples) / BATCH, FEWEST_STEPS, schedule.most_steps))
    for done in range(1, steps + 1):
        batch = examples.take(rng.integers(len(examples), size=BATCH))
        _, gradients = loss_and_gradients(parameters, replace(batch, features=batch.features * STEP))
        rate = schedule.learning_rate * min(1, 2 * (1 - done / steps))
        rate *= (1 - SQUARES_MOMENTUM**done) ** 0.5 / (1 - MOMENTUM**done)
        for values, gradient, anchor, pull, (mean, square) in zip(
            parameters, gradients, anchors, pulls, moments, strict=True
        ):
            gradient = gradient / BATCH + pull * (values - anchor) / len(examples)
            mean += (1 - MOMENTUM) * (gradient - mean)
            square += (1 - SQUARES_MOMENTUM) * (gradient**2 - square)
            values -= rate * mean / (np.sqrt(square) + 1e-8)
    return parameters
