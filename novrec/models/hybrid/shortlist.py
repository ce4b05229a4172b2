"""A few users' candidates, with the sums that several signals share."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.kernels.sparse import Links, links
from novrec.models.hybrid.evidence import Histories
from novrec.ranking.dense import dots


class Shortlist:
    def __init__(self, histories: Histories, items: Ints) -> None:
        self.histories, self.evidence, self.items = histories, histories.evidence, items
        self._links: dict[tuple[str, str], Links] = {}

    def links(self, weighting: str, table: str) -> Links:
        """What ties each candidate to the history, by one of `Histories`' weightings and one of the link tables."""
        if (weighting, table) not in self._links:
            weights, transposed = getattr(self.histories, weighting), self.evidence.transposes.get(table)
            self._links[weighting, table] = links(weights, self.evidence.links[table], self.items, transposed)
        return self._links[weighting, table]

    def own(self, of_pairs: Floats, otherwise: float = 0.0) -> Floats:
        """A value of each of the users' own pairs, at the candidates. An item new to its user gets `otherwise`."""
        return np.append(of_pairs, otherwise)[self._own_pairs]

    @cached_property
    def bpr_scores(self) -> Floats:
        return self.factor_products(self.histories.tastes)

    def factor_products(self, vectors: Floats) -> Floats:
        """Each candidate's BPR factors times one vector for each user."""
        return dots(vectors, self.evidence.item_factors, self.items)

    @cached_property
    def fields(self) -> Floats:
        """Users by places by fields: the translation model's log P(latest likes | item)."""
        return self.evidence.translator.at(self.histories.latest, self.items)

    @cached_property
    def _own_pairs(self) -> Ints:
        return self.histories.own.pairs_at(self.items)
