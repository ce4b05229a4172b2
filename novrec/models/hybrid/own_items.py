"""A few users' dealings with the items that they already know: how often, how lately, and how regularly."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.data.events import Events
from novrec.data.rows import run_starts, sort_key
from novrec.data.timeline import DAY
from novrec.data.trends import fade


@dataclass(frozen=True)
class Visits:
    """The users' baskets, by user and then by time."""

    of_events: Ints
    owners: Ints
    times: Floats
    later: Floats  # how many more visits the user made
    days_back: Floats  # from the user's last


class OwnItems:
    """A *pair* is a user and an item with a positive event. A *visit* is one of a user's baskets."""

    def __init__(self, events: Events) -> None:
        self.events = events.keep(events.positive)
        self.starts = np.flatnonzero(self.events.pair_starts)
        self.owners = self.events.owners
        self.pair_users, self.pair_items = self.owners[self.starts], self.events.items[self.starts]

    def pairs_at(self, items: Ints) -> Ints:
        """Users by places: the pair of each item, or -1."""
        known, wanted = self.events.pairs[self.starts], np.arange(len(items))[:, None] << 32 | items.clip(0)
        places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        return np.where((known[places] == wanted) & (items >= 0), places, -1)

    def summed(self, values: Floats | Flags) -> Floats:
        """For each pair, the sum of a value over its events."""
        return self._pairs_by_events @ values.astype(np.float32, copy=False)

    def goals_summed(self, of_visits: Floats) -> Floats:
        """For each pair, the sum of a value of each visit over its goal events."""
        return self._goals_by_visits @ of_visits.astype(np.float32, copy=False)

    def share_of_visits(self, half_life: float, by_days: bool) -> Floats:
        """For each pair, the share of the user's visits with a goal event on it. Visits fade with the half-life."""
        weights = fade(self.visits.days_back if by_days else self.visits.later, half_life)
        return self.goals_summed(weights) / np.bincount(self.visits.owners, weights)[self.pair_users]

    @cached_property
    def counts(self) -> Floats:
        return np.ones(len(self.owners), np.float32) if self.events.counts is None else self.events.counts

    @cached_property
    def ends(self) -> Ints:
        """Each pair's last event."""
        return self._offsets[1:] - 1

    @cached_property
    def visits(self) -> Visits:
        times = self.events.basket_times
        assert times is not None
        key = sort_key(self.owners, times)
        order = np.argsort(key)
        is_first, of_events = run_starts(key[order]), np.empty(len(key), np.int32)
        of_events[order] = np.cumsum(is_first, dtype=np.int32) - 1
        owners, times = self.owners[order[is_first]], times[order[is_first]]
        last = np.searchsorted(owners, owners, "right") - 1
        later, days_back = last - np.arange(len(last)), (times[last] - times) / DAY
        return Visits(of_events, owners, times, later.astype(np.float32), days_back.astype(np.float32))

    @cached_property
    def _offsets(self) -> Ints:
        return np.append(self.starts, len(self.owners)).astype(np.int32)

    @cached_property
    def _pairs_by_events(self) -> sparse.csr_array:
        count = len(self.owners)
        entries = np.ones(count, np.float32), np.arange(count, dtype=np.int32), self._offsets
        return sparse.csr_array(entries, (len(self.starts), count))

    @cached_property
    def _goals_by_visits(self) -> sparse.csr_array:
        entries = self.events.is_goal.astype(np.float32), self.visits.of_events, self._offsets
        return sparse.csr_array(entries, (len(self.starts), len(self.visits.owners)))
