"""What a model hands to ranking, and what ranking hands on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from novrec.arrays import Flags, Floats, Ints

REASONS = 3  # history items named for each recommendation


@dataclass(frozen=True)
class Scores:
    """A tile of scores: a few users by the whole catalogue. In the callables' arguments, -1 marks an empty place."""

    values: Floats  # finite, float32 and C-ordered. Ranking overwrites it, and a scorer may reuse it for its next tile
    refine: Callable[[Ints], Floats] | None = None  # better scores for each user's shortlist, users by items
    explain: Callable[[Ints], Ints] | None = None  # history items behind each listed one: users by items by REASONS
    shortlist: int = 100  # how many of each user's best `refine` would like to see


Scorer = Callable[[Ints], Scores]
"""Scores for the given users of one block, all of whom have likes. Ranking keeps the tile small."""


def same_for_everyone(scores: Floats) -> Scorer:
    return lambda users: Scores(np.tile(scores, (len(users), 1)))


@dataclass(frozen=True)
class Lists:
    """The lists of some users of one block, best first. -1 marks an empty place."""

    users: Ints
    items: Ints  # users by list size
    scores: Floats
    fallback: Flags  # who got the popular list for want of a history
    because: Ints | None = None  # users by list size by REASONS
