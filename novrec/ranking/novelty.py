"""How new an item is to a user, from 0 to 1: by genre distance to their history, or by its place in the long tail."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from novrec.arrays import Flags, Floats, Ints
from novrec.data.genres import Genres
from novrec.data.rows import Rows
from novrec.kernels.jit import lean_kernel

RARITY_STEPS = 1024


@dataclass(frozen=True, eq=False)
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

    def added_to(self, scores: Floats, scales: Floats, items: Ints) -> Floats:
        """scores + each user's scale · novelty. `items` is users by places, or one row for all of them."""
        shifted = np.empty_like(scores)
        _add_novelty(scores, scales, self.table, np.atleast_2d(self.groups[items]), shifted)
        return shifted


@dataclass(frozen=True)
class Shift:
    """Novelty to add to scores of any scale: it is multiplied by `strength`, and by the spread of a user's best."""

    SPREAD_OVER: ClassVar[int] = 100  # of each user's best scores
    NOVELTY_SPREAD: ClassVar[float] = 0.2  # about what it is among them, so a weight means much the same as for PD

    strength: float
    novelties: Novelties

    @classmethod
    def of(cls, weight: float, novelties: Novelties) -> Shift:
        return cls(weight / max(1 - weight, 1e-3) / cls.NOVELTY_SPREAD, novelties)

    def scales(self, best_items: Ints, best_scores: Floats) -> Floats:
        """What a novelty of 1 adds to each user's scores."""
        return (self.strength * np.maximum(_spread(best_scores, best_items >= 0), 1e-6)).astype(np.float32)


def standardised(values: Floats, among: Flags) -> Floats:
    """Each row less its mean and over its sample standard deviation, both taken over its flagged places."""
    return _centred(values, among) / np.maximum(_spread(values, among), 1e-6)[:, None]


def _spread(values: Floats, among: Flags) -> Floats:
    return np.sqrt((_centred(values, among) ** 2).sum(axis=1) / np.maximum(among.sum(axis=1) - 1, 1))


def _centred(values: Floats, among: Flags) -> Floats:
    values = np.where(among, values, 0).astype(np.float64)
    return (values - values.sum(axis=1, keepdims=True) / np.maximum(among.sum(axis=1, keepdims=True), 1)) * among


def rarity_of(item_likes: Ints) -> Ints:
    """Self-information in even steps, from the most liked item's up to that of one that nobody likes."""
    fame = np.log1p(item_likes) / np.log1p(max(int(item_likes.max()), 1))
    return np.rint((1 - fame) * (RARITY_STEPS - 1)).astype(np.int32)


@lean_kernel
def _add_novelty(scores: Floats, scales: Floats, table: Floats, groups: Ints, shifted: Floats) -> None:
    for user in range(len(scores)):
        own_groups, novelties, scale = groups[min(user, len(groups) - 1)], table[user], scales[user]
        for place in range(scores.shape[1]):
            shifted[user, place] = scores[user, place] + scale * novelties[np.uint32(own_groups[place])]
