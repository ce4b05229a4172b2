"""What the log says of each item, whoever the user: how liked it is, by whom, when, and how lately."""

from __future__ import annotations

from operator import add

import numpy as np
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.events import Events, Likes
from novrec.data.exchange import added_up
from novrec.data.timeline import DAY
from novrec.data.trends import BAND_DAYS, faded_counts
from novrec.models.cocounts import PairCounts
from novrec.models.hybrid.scope import Scope

# Half-lives, as multiples of the horizon: the days that the lists must hold for.
TREND_SPANS = {"latest": 1 / 12, "short": 1 / 3, "medium": 1.5, "long": 8.0}
FIRST_LIKE_SPANS = ("short", "medium")
KIND_SPANS = ("short", "long")

Traits = dict[str, Floats]
"""Columns of the catalogue. Every one is 0 for an item without likes."""


def traits_of(data: Dataset, counts: PairCounts, scope: Scope) -> Traits:
    horizon, kinds = scope.horizon, scope.kind_numbers(data)
    likes, size = data.counts.item_likes, len(data.catalogue)
    # The totals are likes damped by their users' history lengths, so the ratio tells casual users' items from fans'.
    traits = {"likes": likes, "brevity": counts.totals / np.maximum(likes, 1), "best_sellers": data.best_sellers.scores}
    if data.timed or data.counts.repeated_likes:
        now = data.counts.timeline.end if horizon and scope.revisits else None

        def sums(block: UserBlock) -> Floats:
            return np.vstack([item_sums(block.likes, size), *([rhythm_sums(block.events, now, size)] if now else [])])

        days, squares, repeated, *rhythms = added_up(data.blocks.map(sums), add, (48 if now else 24) * size)
        traits |= {"repeated": repeated} | (eras(likes, days, squares) if data.timed else {})
        traits |= dict(zip(("returns", "days_between", "days_known"), rhythms, strict=False))
    if kinds:
        traits["goals"] = data.counts.item_goals
    if horizon:
        trends, half_lives = data.trends, {span: horizon * share for span, share in TREND_SPANS.items()}
        traits |= {f"{span} trend": faded_counts(trends.goals, half_lives[span]) for span in TREND_SPANS}
        traits |= {
            f"{span} first likes": faded_counts(trends.first_likes, half_lives[span]) for span in FIRST_LIKE_SPANS
        }
        for kind, number in kinds.items():
            traits |= {
                f"{span} {kind} events": faded_counts(trends.by_kind[number], half_lives[span]) for span in KIND_SPANS
            }
        traits["days_since_last"], traits["days_since_first"] = _extreme_ages(trends.goals + trends.first_likes)
    return {name: column.astype(np.float32) for name, column in traits.items()}


def item_sums(likes: Likes, catalogue_size: int) -> Floats:
    """For each item: the sums of its likes' days and of their squares, and how many were repeated.

    They are whole numbers, which add up in any order.
    """
    days = np.zeros(len(likes.items)) if likes.last_times is None else likes.last_times // DAY
    repeated = np.zeros(len(days)) if likes.counts is None else likes.counts > 1
    if likes.first_times is not None and likes.last_times is not None:
        repeated = likes.last_times > likes.first_times
    return np.array([np.bincount(likes.items, each, catalogue_size) for each in (days, days**2, repeated)], float)


def rhythm_sums(events: Events, now: float, catalogue_size: int) -> Floats:
    """For each item, over its users: their events after the first, and whole days from that to the last and to now."""
    events = events.keep(events.positive)
    assert events.times is not None
    starts, times = np.flatnonzero(events.pair_starts), np.minimum(events.times, now)  # a stray row may be later
    returns, first = np.diff(starts, append=len(events.items)) - 1, times[starts]
    columns = returns, np.rint((times[starts + returns] - first) / DAY), np.rint((now - first) / DAY)
    return np.array([np.bincount(events.items[starts], each, catalogue_size) for each in columns], float)


def eras(likes: Ints, days: Floats, squares: Floats) -> Traits:
    """The mean day of each item's likes, and their standard deviation."""
    means = days / np.maximum(likes, 1)
    return {"mean_day": means, "spread_days": np.sqrt(np.maximum(squares / np.maximum(likes, 1) - means**2, 0))}


def _extreme_ages(by_age: sparse.csr_array) -> Floats:
    """The days since each item's last event, and since its first."""
    by_age, ages = by_age.sorted_indices(), np.zeros((2, by_age.shape[0]))
    logged = np.flatnonzero(np.diff(by_age.indptr))
    ages[:, logged] = BAND_DAYS[by_age.indices[[by_age.indptr[logged], by_age.indptr[logged + 1] - 1]]]
    return ages
