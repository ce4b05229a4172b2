"""How an earlier run's lists did on the events that have come since, and how its arms differ."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from novrec.arrays import Flags, Ints
from novrec.data.block import UserBlock
from novrec.data.events import Events
from novrec.kernels.top import tiles
from novrec.manifest import Means
from novrec.metrics.measure import accuracy
from novrec.metrics.moments import Moments
from novrec.metrics.significance import margin_of_difference
from novrec.ranking.eligibility import Eligibility

GOAL_EVENTS = "goal_events"


@dataclass(frozen=True)
class Aftermath:
    """Those users of a block who have had a goal event since a run, as that run knew them."""

    block: UserBlock  # its events end at the run, and the likes since are held out
    goal_events: Ints  # of each user, since the run

    @classmethod
    def of(cls, block: UserBlock, since: float) -> Aftermath:
        block = block.take(np.flatnonzero(goals_after(block.events, since).lengths))
        before = block.events.before(math.nextafter(since, math.inf))
        # `likes` stays tonight's: deriving it again is the costly part of `as_it_was`, and nothing here reads it.
        then = replace(block, events=block.events.keep(before), restrictions={})
        return cls(then.parted(then.events, block.events.keep(~before), True), goals_after(block.events, since).lengths)

    @property
    def known(self) -> Flags:
        return (self.block.events.lengths > 0) | (self.block.older.lengths > 0)

    def sums(self, members: Flags, lists: Ints, repeats: bool, best_sellers: Ints) -> dict[str, Moments]:
        """For the flagged users, whose `lists` are users by places. `best_sellers` is that run's, best first."""
        block = self.block.for_repeats(repeats)
        users = np.flatnonzero(members & self.known & (block.held_out.lengths > 0))
        wanted, rival = block.held_out.take(users), _first_eligible(block, users, best_sellers, lists.shape[1], repeats)
        values = accuracy(lists[users], wanted)
        values |= {f"best_sellers_{name}": each for name, each in accuracy(rival, wanted).items()}
        sums = {name: Moments.of(each) for name, each in values.items()}
        return sums | {GOAL_EVENTS: Moments.of(self.goal_events[members])}


def goals_after(events: Events, since: float) -> Events:
    assert events.times is not None
    return events.keep((events.times > since) & events.is_goal & events.positive)


def figures_of(sums: Mapping[str, Moments], users: int, control: Moments | None = None) -> Means:
    """`users` were given these lists, whether they came back or not. `control` is `goal_events` of another arm."""
    goals = goal_events(sums, users)
    figures = {"users": float(users), "returning_users": float(sums["ndcg"].count)}
    figures |= {name: each.mean for name, each in sums.items() if each.count and name != GOAL_EVENTS}
    figures |= {"goal_events_per_user": goals.mean} if goals.count else {}
    if control and (margin := margin_of_difference(goals, control)) is not None:
        difference = goals.mean - control.mean
        figures |= {"difference": difference, "difference_low": difference - margin}
        figures |= {"difference_high": difference + margin}
    return figures


def goal_events(sums: Mapping[str, Moments], users: int) -> Moments:
    """Over all of an arm's users. Counting only those who came back would hide an arm that drives users away."""
    return replace(sums[GOAL_EVENTS], count=max(users, sums[GOAL_EVENTS].count))


def _first_eligible(block: UserBlock, users: Ints, items: Ints, size: int, repeats: bool) -> Ints:
    """Users by places: the first of the items, less those that each user had seen, unless lists have `repeats`."""
    lists, seen = np.full((len(users), size), -1, np.int32), block.events.lengths + block.older.lengths
    for rows in tiles(np.arange(len(users)), len(items)):
        reach = size if repeats else size + seen[users[rows]].max()
        offered = np.tile(items[:reach], (len(rows), 1))
        permitted = Eligibility.of(block, users[rows], repeats).permits(offered)
        places = permitted.cumsum(axis=1) - 1
        taken = permitted & (places < size)
        lists[rows[np.nonzero(taken)[0]], places[taken]] = offered[taken]
    return lists
