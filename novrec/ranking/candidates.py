"""A few users' eligible candidates with their scores, worked out once for all the variants of their lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from novrec.arrays import Ints
from novrec.data.block import UserBlock
from novrec.kernels.sparse import among
from novrec.ranking.eligibility import Eligibility, ShutOut
from novrec.ranking.merchandising import Caps, Merchandising
from novrec.ranking.novelty import Novelties, Shift
from novrec.ranking.policy import ListPolicy
from novrec.ranking.scores import Scored, Scores

SPARE = 4  # candidates for each place that a rule may leave open, so that the model is seldom asked again

Revalue = Callable[[Scored], Scored]


class Candidates:
    """For any policy with the same `pool` as the given one."""

    def __init__(self, block: UserBlock, users: Ints, scores: Scores, policy: ListPolicy) -> None:
        self._block, self._users, self._policy = block, users, policy
        self.scores = scores if policy.rules.boosts is None else scores.boosted(policy.rules.boosts)
        self._eligible = policy.eligibility(block, users)
        self._offered: list[tuple[Ints, Scored]] = []
        self._novelties: dict[str, Novelties] = {}
        self._novel: dict[tuple[int, int, Shift], Scored] = {}
        self._new: dict[int, Scored] = {}

    def offered(self, count: int) -> Scored:
        """What the model offers for the best `count`, in no order."""
        items = self.scores.candidates(count, self._eligible)
        if not (scored := next((each for earlier, each in self._offered if earlier is items), None)):
            self._offered.append((items, scored := self._scored(items, self._eligible)))
        return scored

    def best(self, count: int, rules: Merchandising) -> Scored:
        return self.best_from(self.offered(count * (SPARE if rules.caps else 1)), count, rules)

    def best_from(self, pool: Scored, count: int, rules: Merchandising, revalue: Revalue = lambda same: same) -> Scored:
        """Each user's best `count` under the rules, in order. Where the pool has too few, the model is asked for more.

        `revalue` gives candidates the scores that they compete by.
        """
        pool = revalue(pool)
        if rules.new:
            new = self._eligible.within(rules.new)
            if id(rules) not in self._new:
                self._new[id(rules)] = self._more(rules.new_places, new)
            pool = pool.joined(revalue(self._new[id(rules)]))
            pool = self._topped_up(pool, rules.chosen_new, rules.caps, new, revalue)
        choose = partial(rules.chosen, count=count)
        return choose(self._topped_up(pool, choose, rules.caps, self._eligible, revalue))

    def widened(self, usual: Scored, count: int, shift: Shift) -> Scored:
        """The `usual` candidates, and the others that the model offers under a shift towards novelty."""
        self.foresee(usual, [(count, shift)])
        return usual.beside(self._novel[id(usual), count, shift])

    def foresee(self, usual: Scored, wanted: Sequence[tuple[int, Shift]]) -> None:
        """Prepare several calls of `widened`. Much of the cost of scoring is for each user, so it is paid once."""
        if not (keys := [key for each in wanted if (key := (id(usual), *each)) not in self._novel]):
            return
        offers = [self.scores.novel_candidates(count, self._eligible, shift) for _, count, shift in keys]
        offers = [np.where(among(each, usual.items), -1, each) for each in offers]
        distinct, places = _distinct(np.hstack(offers))
        scored = self._scored(distinct, self._eligible)
        for key, at in zip(keys, np.hsplit(places, np.cumsum([each.shape[1] for each in offers[:-1]])), strict=True):
            self._novel[key] = scored.at(at)

    def novelties(self, measure: str) -> Novelties:
        if measure not in self._novelties:
            policy, users = self._policy, self._users
            self._novelties[measure] = (
                Novelties.by_genre(policy.genres, self._block.likes.take(users))
                if measure == "genres"
                else Novelties.by_rarity(policy.rarity, len(users))
            )
        return self._novelties[measure]

    def _topped_up(
        self, pool: Scored, choose: Revalue, caps: Caps | None, eligible: Eligibility, revalue: Revalue
    ) -> Scored:
        """The pool, grown until each user's choice from it is full, or no eligible item could join that choice."""
        while caps and not (chosen := choose(pool)).filled.all():
            narrower = replace(eligible, shuts_out=ShutOut(chosen.items, caps.shut_out), wanting=~chosen.filled[:, -1])
            more = self._more(chosen.items.shape[1], narrower)
            if not more.filled.any():
                break
            pool = pool.joined(revalue(more))
        return pool

    def _more(self, places: int, narrower: Eligibility) -> Scored:
        return self._scored(self.scores.more_candidates(SPARE * places, narrower), narrower)

    def _scored(self, items: Ints, eligible: Eligibility) -> Scored:
        permitted = eligible.permits(items)
        if (permitted != (items >= 0)).any():
            items = np.where(permitted, items, -1)
        scores = self.scores.score(items) if permitted.any() else 0
        return Scored(items, np.where(permitted, scores, -np.inf).astype(np.float32))


def _distinct(items: Ints) -> tuple[Ints, Ints]:
    """Each row's distinct items, and where among them each of `items` is. An empty place stays -1 in both."""
    order = np.argsort(items, axis=1)
    ordered, places = np.take_along_axis(items, order, axis=1), np.empty_like(order)
    numbers = (np.diff(ordered, axis=1, prepend=-1) > 0).cumsum(axis=1) - 1
    np.put_along_axis(places, order, numbers, axis=1)
    distinct = np.full((len(items), numbers.max() + 2), -1, np.int32)
    np.put_along_axis(distinct, numbers, ordered, axis=1)
    return distinct, places
