"""What a model hands to ranking, and what ranking hands on. In any array of items, -1 marks an empty place."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from novrec.arrays import Flags, Floats, Ints
from novrec.kernels.sparse import among
from novrec.kernels.top import best
from novrec.ranking.eligibility import Eligibility
from novrec.ranking.novelty import Shift

SMALLEST_BOOST = 1e-12  # what a boost of 0 counts as: the item goes last, and can still fill a list


class Scores(ABC):
    """A model's view of a few users. It offers candidates for them, and scores given items."""

    @abstractmethod
    def candidates(self, count: int, eligible: Eligibility) -> Ints:
        """Users by places: distinct items that hold each user's best `count` eligible ones, as far as the model knows.

        There may be more places than `count`. Ranking drops any item that is not eligible, so a model that ignores
        `eligible` gets short lists, and never wrong ones. Ranking calls this first.
        """

    @abstractmethod
    def score(self, items: Ints) -> Floats:
        """Users by places: the score of each of a user's distinct, eligible `items`. Higher is better."""

    def novel_candidates(self, count: int, eligible: Eligibility, shift: Shift) -> Ints:
        """The same as `candidates`, for scores with a shift towards novelty. By default, just a wider choice."""
        return self.candidates(10 * count, eligible)

    def more_candidates(self, count: int, narrower: Eligibility) -> Ints:
        """The same as `candidates`, among fewer items than were eligible there, for places that a rule left open."""
        return self.candidates(count, narrower)

    def boosted(self, boosts: Floats) -> Scores:
        """These scores, with each item's chance multiplied by its boost. This object is not used again."""
        return _Boosted(self, boosts)

    def because(self, items: Ints) -> Ints | None:
        """Users by places by REASONS: the history items behind each of `items`, if the model can tell."""
        return None


class _Boosted(Scores):
    """For a model that cannot pick its candidates with the boosts in mind, and so is asked for a wider choice."""

    def __init__(self, plain: Scores, boosts: Floats) -> None:
        self._plain, self._boosts = plain, boosts

    def candidates(self, count: int, eligible: Eligibility) -> Ints:
        return self._plain.candidates(10 * count, eligible)

    def score(self, items: Ints) -> Floats:
        return times_boosts(self._plain.score(items), self._boosts[items])

    def because(self, items: Ints) -> Ints | None:
        return self._plain.because(items)


def times_boosts(scores: Floats, boosts: Floats) -> Floats:
    """For scores that grow in step with chances. One below 0 is divided, so that a larger boost is never worse."""
    boosts = np.maximum(boosts, np.float32(SMALLEST_BOOST))
    return np.where(scores < 0, scores / boosts, scores * boosts)


Scorer = Callable[[Ints], Scores]
"""Scores for the given users of one block, all of whom have likes. Ranking asks for a few at a time."""


@dataclass(frozen=True)
class NarrowScorer:
    """A `Scorer` that needs `width` floats for a user, not a row of the catalogue, so it takes more at a time."""

    scores: Scorer
    width: int

    def __call__(self, users: Ints) -> Scores:
        return self.scores(users)


class TileScores(Scores):
    """Scores that are all worked out at once, in a tile: a few users by the whole catalogue.

    The tile is finite, float32 and C-ordered. It is overwritten here, and its maker may reuse it for the next.
    Scores are either `log_odds`, or grow in step with chances.
    """

    def __init__(self, values: Floats, explain: Callable[[Ints], Ints] | None = None, log_odds: bool = False) -> None:
        self.values, self._explain, self._log_odds = values, explain, log_odds
        self._best: dict[int, tuple[Ints, Floats]] = {}

    def candidates(self, count: int, eligible: Eligibility) -> Ints:
        return self._leading(count, eligible)[0]

    def novel_candidates(self, count: int, eligible: Eligibility, shift: Shift) -> Ints:
        scales = shift.scales(*self._leading(Shift.SPREAD_OVER, eligible))
        return best(shift.novelties.added_to(self.values, scales, np.arange(self.values.shape[1])), count)[0]

    def more_candidates(self, count: int, narrower: Eligibility) -> Ints:
        values = self.values.copy()
        narrower.strike(values)
        return best(values, count)[0]

    def boosted(self, boosts: Floats) -> TileScores:
        if self._log_odds:
            self.values += np.log(np.maximum(boosts, np.float32(SMALLEST_BOOST)))
        else:
            self.values = times_boosts(self.values, boosts)
        return self

    def score(self, items: Ints) -> Floats:
        return np.take_along_axis(self.values, items, axis=1)

    def because(self, items: Ints) -> Ints | None:
        return self._explain and self._explain(items)

    def _leading(self, count: int, eligible: Eligibility) -> tuple[Ints, Floats]:
        if not self._best:
            eligible.strike(self.values)
        if count not in self._best:
            self._best[count] = best(self.values, count)
        return self._best[count]


@dataclass(frozen=True)
class Scored:
    """Users by places. An empty place has score -inf."""

    items: Ints
    scores: Floats

    @classmethod
    def empty(cls, users: int, places: int) -> Scored:
        return cls(np.full((users, places), -1, np.int32), np.full((users, places), -np.inf, np.float32))

    @property
    def filled(self) -> Flags:
        return self.items >= 0

    def top(self, count: int) -> Scored:
        """Each user's best, in order."""
        return self.at(best(self.scores, count)[0])

    def at(self, places: Ints) -> Scored:
        taken = Scored(np.take_along_axis(self.items, places, axis=1), np.take_along_axis(self.scores, places, axis=1))
        return taken.only(places >= 0)

    def only(self, kept: Flags) -> Scored:
        return Scored(np.where(kept, self.items, -1), np.where(kept, self.scores, -np.inf))

    def among(self, others: Ints) -> Flags:
        """Which of each user's items here are among their `others`."""
        return among(self.items, others)

    def beside(self, more: Scored) -> Scored:
        return Scored(np.hstack([self.items, more.items]), np.hstack([self.scores, more.scores]))

    def joined(self, more: Scored) -> Scored:
        """With those of `more` that are not here already."""
        return self.beside(more.only(more.filled & ~more.among(self.items)))


@dataclass(frozen=True)
class Lists:
    """The lists of some users of one block, best first."""

    users: Ints
    items: Ints  # users by list size
    scores: Floats
    fallback: Flags  # who got the best sellers, for want of a history or as their arm
    because: Ints | None = None  # users by list size by REASONS

    @classmethod
    def empty(cls, users: Ints, size: int, fallback: Flags) -> Lists:
        return cls(users, np.full((len(users), size), -1, np.int32), np.zeros((len(users), size), np.float32), fallback)
