"""What is wanted now: each item's events by age, how fast they fade, and the best sellers that follow."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from operator import add

import numpy as np
from pyspark import RDD
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.events import Events
from novrec.data.exchange import added_up
from novrec.data.rows import run_starts
from novrec.data.timeline import DAY, HOUR, Timeline

# Ages are counted in bands that each reach √2 times as far back as the one before, from an hour to 60 years. So an item
# has a bounded row, and the counts are whole numbers that add up in any order.
BANDS = 40
BAND_DAYS = (2 ** ((np.arange(BANDS) + 0.5) / 2) - 1) * HOUR / DAY  # the middle of each
HALF_LIVES = 2.0 ** np.arange(-4, 11)  # in days: from an hour and a half to three years

# The half-life is the one that best foretells the log's last days: a week, or longer to reach this many events.
TRIAL_DAYS, TRIAL_EVENTS, MOST_TRIAL_SHARE = 7.0, 5000, 0.2
TIE_BREAK = 1e-6


def fade(days: Floats, half_life: float) -> Floats:
    """The weight of something that is `days` old."""
    return np.exp2(-np.maximum(days, 0) / half_life)


@dataclass(frozen=True)
class Trends:
    """Each table is items by bands of age. A user counts at most once a day for an item, so one user is no trend."""

    now: float  # in epoch seconds
    half_life: float  # in days
    goals: sparse.csr_array
    first_likes: sparse.csr_array
    by_kind: list[sparse.csr_array]

    @classmethod
    def of(cls, blocks: RDD[UserBlock], timeline: Timeline, catalogue_size: int, kinds: int) -> Trends:
        now = timeline.end
        trial_start = now - _trial_days(timeline) * DAY

        def banded(items: Ints, times: Floats | None, end: float = now) -> sparse.csr_array:
            assert times is not None
            bands = np.minimum(2 * np.log2(1 + np.maximum(end - times, 0) / HOUR, dtype=np.float32), BANDS - 1)
            cells, events = np.unique(items.astype(np.int64) * BANDS + bands.astype(np.int64), return_counts=True)
            return sparse.csr_array((events, np.divmod(cells, BANDS)), (catalogue_size, BANDS))

        def tables(block: UserBlock) -> list[sparse.csr_array]:
            events = block.events.keep(block.events.positive)
            goals = _once_a_day(events.goals)
            earlier = goals.keep(goals.before(trial_start))
            of_kinds = (_once_a_day(events.keep(events.is_of_kind(kind))) for kind in range(kinds))
            return [
                banded(earlier.items, earlier.times, trial_start),
                banded(goals.items, goals.times),
                banded(block.likes.items, block.likes.first_times),
                *(banded(each.items, each.times) for each in of_kinds),
            ]

        earlier, goals, first_likes, *by_kind = added_up(
            blocks.map(tables), lambda a, b: list(map(add, a, b)), 8 * (3 + kinds) * catalogue_size
        )
        return cls(now, best_half_life(earlier, goals.sum(axis=1) - earlier.sum(axis=1)), goals, first_likes, by_kind)


def faded_counts(table: sparse.csr_array, half_life: float) -> Floats:
    """Each item's events in a table of `Trends`, weighted by their age."""
    return table @ fade(BAND_DAYS, half_life)


def best_half_life(earlier: sparse.csr_array, later: Ints) -> float:
    """The half-life under which the items' `earlier` events point most nearly the way of their `later` ones.

    The cosine lets the best sellers decide, and is not misled by later items that nothing could have foretold. Among
    equals the longest half-life wins.
    """
    guesses = [_shares(faded_counts(earlier, each)) for each in HALF_LIVES[::-1]]
    cosines = [guess @ _shares(later) / (np.linalg.norm(guess) or 1) for guess in guesses]
    return float(HALF_LIVES[::-1][np.argmax(np.round(cosines, 12))])


@dataclass(frozen=True, eq=False)
class BestSellers:
    """What a user with no history is offered, and what every run is compared with."""

    scores: Floats  # for each item: its goal likes, faded with age where there is a clock
    by_segment: sparse.csr_array | None = None  # the same among each segment's users: segments by items

    @classmethod
    def of(cls, blocks: RDD[UserBlock], item_goals: Ints, trends: Trends | None, segments: int) -> BestSellers:
        scores = item_goals.astype(float)
        if trends:
            scores = faded_counts(trends.goals, trends.half_life) + TIE_BREAK * scores / scores.max(initial=1)
        if not segments:
            return cls(scores.astype(np.float32))
        fading, shape = trends and (trends.now, trends.half_life), (segments, len(scores))

        def by_segment(block: UserBlock) -> sparse.csr_array:
            assert block.segments is not None
            likes = block.goal_likes
            likes = likes.keep(block.segments[likes.owners] >= 0)
            weights: Floats = np.ones(len(likes.items))
            if fading and likes.last_times is not None:
                weights = fade((fading[0] - likes.last_times) / DAY, fading[1])
            return sparse.csr_array((weights, (block.segments[likes.owners], likes.items)), shape)

        return cls(scores.astype(np.float32), added_up(blocks.map(by_segment), add).astype(np.float32))

    @cached_property
    def total(self) -> float:
        return float(self.scores.sum())


def _trial_days(timeline: Timeline) -> float:
    days = TRIAL_DAYS
    while timeline.share_in_last(days) > MOST_TRIAL_SHARE and days * DAY > HOUR:
        days /= 2
    while timeline.events_in_last(days) < TRIAL_EVENTS and timeline.share_in_last(2 * days) <= MOST_TRIAL_SHARE:
        days *= 2
    return days


def _once_a_day(events: Events) -> Events:
    assert events.times is not None
    return events.keep(events.pair_starts | run_starts(np.floor(events.times / DAY)))


def _shares(counts: Floats | Ints) -> Floats:
    return counts / (counts.sum() or 1)
