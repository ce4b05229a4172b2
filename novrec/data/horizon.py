"""How many of a log's last days to hold out: enough to measure by, and few enough to look like tomorrow."""

from __future__ import annotations

from dataclasses import dataclass
from operator import add

import numpy as np
from scipy import sparse

from novrec.arrays import Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import added_up
from novrec.data.timeline import DAY

USUAL_DAYS = 14.0
LADDER = (1 / 24, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0, 7.0, USUAL_DAYS, 28.0, 56.0, 112.0, 224.0, 448.0)
MOST_EVENTS = 0.25  # of the log. With more held out, what is left is too unlike the whole
MOST_UNKNOWN = 0.3  # of the held-out likes may be of items that were not yet logged at the cut. News passes it in days
AMPLE_USERS = 1000  # who come back, or half of all. More would hardly improve the blend
FEWEST_USERS = 100  # who come back. With fewer, choices and figures are mostly noise


@dataclass(frozen=True)
class Horizon:
    days: float
    users: int  # with a like before these days, and one to hold out within them
    share: float  # of the log's events that lie within them
    unknown: float  # of the likes to hold out, the share whose items had none before


def choose_horizon(data: Dataset, days: float | None) -> Horizon | None:
    """The given days, or those that suit the log; more if too few users come back; None if no length will do."""
    ladder = LADDER if days is None else (days, *(each for each in LADDER if each > days))
    return chosen(_horizons(data, ladder), days, data.counts.users_with_likes)


def chosen(horizons: list[Horizon], days: float | None, users: int) -> Horizon | None:
    """`horizons` go from the shortest to the longest."""
    usable = [
        each for each in horizons if each.users >= FEWEST_USERS and (each.share <= MOST_EVENTS or each.days == days)
    ]
    if days is not None or not usable:
        return next(iter(usable), None)
    # Shortening for the sake of fresh items stops where too few users would be left for a steady figure.
    steady = [each for each in usable if each.users >= min(AMPLE_USERS, max(other.users for other in usable) / 2)]
    fresh = [each for each in steady if each.unknown <= MOST_UNKNOWN] or steady[:1]
    ample = (each for each in fresh if each.days >= USUAL_DAYS and each.users >= min(AMPLE_USERS, users / 2))
    return next(ample, fresh[-1])


def _horizons(data: Dataset, ladder: tuple[float, ...]) -> list[Horizon]:
    timeline, size, repeats = data.counts.timeline, len(data.catalogue), data.repeats
    cuts = timeline.end - DAY * np.array(ladder[::-1])  # ascending: a time's period is the number of cuts up to it

    def summed(block: UserBlock) -> tuple[Ints, sparse.csr_array, sparse.csr_array]:
        """The users who come back after each cut; and items by periods: the likes to hold out, and all first likes."""
        likes, goals = block.likes, block.goal_likes
        wanted_at = goals.last_times if repeats else goals.first_times
        assert likes.first_times is not None and wanted_at is not None
        arrived = np.searchsorted(cuts, likes.first_times, "right")
        wanted = np.searchsorted(cuts, wanted_at, "right")
        first, last = np.full(len(block), len(cuts)), np.zeros(len(block), int)
        np.minimum.at(first, likes.owners, arrived)
        np.maximum.at(last, goals.owners, wanted)
        returning = np.array([np.count_nonzero((first <= cut) & (cut < last)) for cut in range(len(cuts))])
        return returning, _by_period(goals.items, wanted, size, cuts), _by_period(likes.items, arrived, size, cuts)

    returning, wanted, arrived = added_up(
        data.blocks.map(summed), lambda some, more: tuple(map(add, some, more)), 16 * size
    )
    horizons = []
    for cut, days in enumerate(ladder[::-1]):
        later, known = wanted[:, cut + 1 :].sum(axis=1), arrived[:, : cut + 1].sum(axis=1) > 0
        unknown = later[~known].sum() / max(later.sum(), 1)
        horizons.append(Horizon(days, int(returning[cut]), timeline.share_in_last(days), float(unknown)))
    return horizons[::-1]


def _by_period(items: Ints, periods: Ints, catalogue_size: int, cuts: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(items), np.int32), (items, periods)), (catalogue_size, len(cuts) + 1))
