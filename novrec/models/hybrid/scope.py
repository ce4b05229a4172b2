"""What a log has to offer the hybrid, and so which tables and signals it gets. It is settled once, before the cut."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from novrec.arrays import Floats
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import added_up
from novrec.data.horizon import USUAL_DAYS

SHORTEST_HALF_LIFE = 0.7  # of pairs, in horizons. They need more events than best sellers do
STEADY_HALF_LIFE = 365  # days. Where demand changes more slowly than this, recent pairs would only repeat the others
# The regressions on recent and on ordered pairs gain from more neighbours, but cost items × neighbours². So they take
# as many as this much work allows.
REGRESSION_WORK, FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 4e8, 60, 200
MANY_USERS = 60_000  # past this, a percent or two of nDCG is not worth a slower ranking
# Habits fill a list that may repeat where, on average, this share of a user's next likes are repeats. A user with fewer
# likes than would fill one counts as having none.
HABIT_SHARE, FULL_LIST = 1 / 3, 20
MOST_KINDS = 6  # of event that get signals of their own: the goals, then the commonest


@dataclass(frozen=True)
class Scope:
    ordered: bool = False  # the log has times, if only an order
    counted: bool = False  # some likes have a count other than 1
    revisits: bool = False  # a user's own items may be listed: repeats, or what they only viewed
    horizon: float | None = None  # with a clock: the days that the lists must hold for
    half_life: float | None = None  # of the recent pairs, in days. None without a clock, or where demand is steady
    kinds: list[str] = field(default_factory=list)
    link_tables: list[str] = field(default_factory=list)
    neighbours: int = FEWEST_NEIGHBOURS  # in the regressions on recent and on ordered pairs
    # Whether to follow links a second step, which adds a third to the time of ranking. It gains about 2% without times,
    # and nothing with only an order.
    looks_ahead: bool = False
    habitual: bool = False  # habits fill those lists that may repeat, so other users' likes add little to them
    # Of the data in hand, and not stored:
    now: float | None = None
    numbers: dict[str, int] = field(default_factory=dict)  # of `kinds`

    @classmethod
    def of(cls, data: Dataset) -> Scope:
        counts, horizon, half_life = data.counts, None, None
        if data.has_clock:
            horizon = (data.holdout and data.holdout.days) or max(USUAL_DAYS, data.trends.half_life)
            if data.trends.half_life < STEADY_HALF_LIFE:
                half_life = max(round(SHORTEST_HALF_LIFE * horizon, 3), data.trends.half_life)
        affordable = np.sqrt(REGRESSION_WORK / np.count_nonzero(counts.item_likes))
        habitual = data.has_clock and data.any_repeats and share_of_habits(data) >= HABIT_SHARE
        link_tables = ["recent_shares"] * bool(half_life)
        if data.timed and (data.mixed or not habitual):
            link_tables += ["successors"] + ["recent_neighbours", "uptake"] * bool(half_life)
        return cls(
            data.timed,
            counts.repeated_likes > 0,
            revisits(data, data.any_repeats),
            horizon,
            half_life,
            list(data.kinds[:MOST_KINDS]) if len(data.kinds) > 1 else [],
            link_tables,
            int(np.clip(affordable, FEWEST_NEIGHBOURS, MOST_NEIGHBOURS)),
            bool(half_life) or (not data.timed and counts.users_with_likes <= MANY_USERS),
            habitual,
        )

    def of_lists(self, repeats: bool, revisits: bool) -> Scope:
        """For one kind of list, where a run may make some with repeats and some without."""
        return replace(self, revisits=revisits, habitual=self.habitual and repeats)

    @property
    def only_habits(self) -> bool:
        """Whether habits fill every kind of list, so that no table is made for the others."""
        return self.habitual and "successors" not in self.link_tables

    @property
    def fades(self) -> bool:
        """Whether there are recent pairs, and today's data has a clock to fade its histories by."""
        return bool(self.horizon and self.half_life)

    def in_horizons(self, days: Floats) -> Floats:
        assert self.horizon
        return days / np.float32(self.horizon)

    def kind_numbers(self, data: Dataset) -> dict[str, int]:
        return {kind: data.kinds.index(kind) for kind in self.kinds if kind in data.kinds}

    def on(self, data: Dataset) -> Scope:
        """What is left of it for today's data, which may lack what the training data had."""
        clock = bool(self.horizon) and data.has_clock
        return replace(
            self,
            ordered=self.ordered and data.timed,
            horizon=self.horizon if clock else None,
            now=data.counts.timeline.end if clock else None,
            numbers=self.kind_numbers(data),
        )

    def as_json(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("now", "numbers")}


def revisits(data: Dataset, repeats: bool) -> bool:
    """Whether lists may hold a user's own items: repeats, or what they only viewed."""
    return repeats or bool((data.counts.item_goals != data.counts.item_likes).any())


def share_of_habits(data: Dataset) -> float:
    """See HABIT_SHARE. It is 0 without held-out likes."""

    def summed(block: UserBlock) -> Floats:
        block = block.for_repeats(True)
        users, new = block.measurable, block.for_repeats(False).held_out
        shares = 1 - new.lengths[users] / block.held_out.lengths[users]
        # Whole numbers add up the same in any order.
        return np.array([np.rint(100 * shares) @ (block.likes.lengths[users] >= FULL_LIST), 100 * len(users)])

    habits, everything = added_up(data.blocks.map(summed), np.add)
    return float(habits / max(everything, 1))
