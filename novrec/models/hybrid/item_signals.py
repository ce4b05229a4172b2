"""The signals that depend on the item alone. Each is a function from the evidence to a column of the catalogue."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from novrec.arrays import Floats
from novrec.models.hybrid.evidence import Evidence
from novrec.models.hybrid.scope import Scope
from novrec.models.hybrid.traits import FIRST_LIKE_SPANS, KIND_SPANS, TREND_SPANS

ItemSignal = Callable[[Evidence], Floats]


def item_signals(scope: Scope) -> dict[str, ItemSignal]:
    plain: list[ItemSignal] = [popularity, brevity_of_its_users_histories, weight_on_it, weight_from_it]
    plain += [spread_of_its_likes] * scope.ordered + [share_of_likes_repeated] * scope.counted
    plain += [days_since_its_first_event, days_since_its_last_event] * bool(scope.horizon)
    plain += [its_usual_gap, its_rate_of_returns] * (scope.revisits and bool(scope.horizon))
    counts = ["goals"] * bool(scope.kinds)
    if scope.horizon:
        counts += ["best_sellers", *(f"{span} trend" for span in TREND_SPANS)]
        counts += [f"{span} first likes" for span in FIRST_LIKE_SPANS]
        counts += [f"{span} {kind} events" for kind in scope.numbers for span in KIND_SPANS]
    named = {signal.__name__: signal for signal in plain}
    return named | {trait.replace(" ", "_"): partial(share_of, trait) for trait in counts}


def popularity(evidence: Evidence) -> Floats:
    """log((likes + 1) / (the mean likes of a liked item + 1))"""
    likes = evidence.traits["likes"]
    return np.log((likes + 1) / np.float32(likes.sum() / max(np.count_nonzero(likes), 1) + 1))


def share_of(trait: str, evidence: Evidence) -> Floats:
    """The log of a faded count over its mean: see `traits_of`. The difference of two spans is the item's rise."""
    return np.log(evidence.relative(trait))


def brevity_of_its_users_histories(evidence: Evidence) -> Floats:
    """The mean of min(1, √(10 / likes)) over its users: near 1 if they are casual, and low if they are fans."""
    return evidence.traits["brevity"]


def weight_on_it(evidence: Evidence) -> Floats:
    """The sum of all items' neighbour weights on it: how well other likes predict it."""
    return evidence.links["neighbours"].sum(axis=0)


def weight_from_it(evidence: Evidence) -> Floats:
    """log(0.1 + the sum of its neighbour weights on other items)"""
    return np.log(evidence.links["neighbours"].sum(axis=1) + 0.1)


def spread_of_its_likes(evidence: Evidence) -> Floats:
    """log(1 + the standard deviation of its likes' days)"""
    return np.log1p(evidence.traits["spread_days"])


def share_of_likes_repeated(evidence: Evidence) -> Floats:
    """(Its users who came back to it + ½) / (its users + 3)"""
    return (evidence.traits["repeated"] + 0.5) / (evidence.traits["likes"] + 3)


def its_usual_gap(evidence: Evidence) -> Floats:
    """log(the mean horizons between one user's events on it)"""
    return np.log(evidence.scope.in_horizons(evidence.usual_gaps))


def its_rate_of_returns(evidence: Evidence) -> Floats:
    """log(the times a horizon that a user has come back to it since they met it), shrunk by one typical return."""
    returns, days = evidence.traits["returns"], evidence.traits["days_known"]
    return np.log((returns + 1) / evidence.scope.in_horizons(days + (days.sum() + 1) / (returns.sum() + 1)))


def days_since_its_first_event(evidence: Evidence) -> Floats:
    """log(1 + horizons), up to 12 of them: beyond that an item's age only tells the length of the log."""
    return np.log1p(np.minimum(evidence.scope.in_horizons(evidence.traits["days_since_first"]), 12))


def days_since_its_last_event(evidence: Evidence) -> Floats:
    """log(0.05 + horizons)"""
    return np.log(0.05 + evidence.scope.in_horizons(evidence.traits["days_since_last"]))
