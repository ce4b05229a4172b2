"""How new an item is to a user, from 0 to 1: by genre distance to their history, or by its place in the long tail."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.data.genres import Genres
from novrec.data.rows import Rows

RARITY_STEPS = 1024


@dataclass(frozen=True)
class Novelties:
    """For the users of a tile. Item i's novelty to user u is `table[u, groups[i]]`."""

    table: Floats
    groups: Ints

    @classmethod
    def by_genre(cls, genres: Genres, histories: Rows) -> Novelties:
        """The mean distance to the history. Where the item or the whole history has no genres, it is 0."""
        groups, profiles = genres.groups, genres.profiles(histories)
        described = np.outer(np.diff(profiles.indptr) > 0, np.diff(groups.vectors.indptr) > 0)
        return cls((described - (profiles @ groups.by_genre).toarray()).astype(np.float32), groups.of_item)

    @classmethod
    def by_rarity(cls, rarity: Ints, users: int) -> Novelties:
        return cls(np.tile(np.linspace(0, 1, RARITY_STEPS, dtype=np.float32), (users, 1)), rarity)

    def at(self, items: Ints) -> Floats:
        return np.take_along_axis(self.table, self.groups[items], axis=1)


def rarity_of(item_likes: Ints) -> Ints:
    """Self-information in even steps, from the most liked item's up to that of one that nobody likes."""
    fame = np.log1p(item_likes) / np.log1p(max(int(item_likes.max()), 1))
    return np.rint((1 - fame) * (RARITY_STEPS - 1)).astype(np.int32)
