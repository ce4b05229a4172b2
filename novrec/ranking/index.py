"""The item side of scores that are searched, not visited whole: see `novrec.ranking.search`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.kernels.sparse import compact, only, strongest
from novrec.kernels.top import best
from novrec.ranking.dense import Panels, SharedRows
from novrec.ranking.eligibility import Assortment
from novrec.ranking.scores import SMALLEST_BOOST

EXACT_UP_TO = 16_384  # items of an assortment, which then all stand in the front
ITEMS_A_TOKEN = 200  # that a token leads to outside the front


@dataclass(frozen=True, eq=False)
class Front:
    """The best-known items of an assortment. Each is scored for every user."""

    items: Ints  # ascending
    columns: Ints  # each item's place among them, or -1
    fame: Floats  # for each item; -inf outside the assortment
    is_whole: bool  # whether the assortment has no other items
    _pruned: dict[int, tuple[sparse.csr_array, sparse.csr_array]] = field(default_factory=dict)

    def pruned(self, by_token: sparse.csr_array | None) -> sparse.csr_array | None:
        """Each token's links to the whole front, and its strongest to the rest of the assortment."""
        if by_token is None or self.is_whole:
            return by_token
        if id(by_token) not in self._pruned:
            in_front, behind = self.columns >= 0, (self.columns < 0) & (self.fame > -np.inf)
            kept, others = (only(by_token, each[by_token.indices]) for each in (in_front, behind))
            others = strongest(others, ITEMS_A_TOKEN, np.sqrt(np.maximum(self.fame, 0)))
            self._pruned[id(by_token)] = by_token, compact(kept + others)  # while it is held, no other has its id
        return self._pruned[id(by_token)][1]


@dataclass(frozen=True, eq=False)
class Fronts:
    """Makes the front of any assortment, once. Indexes that share it can search side by side."""

    fame: Floats  # above 0 for each item: about its chance with a user of whom nothing is known
    size: int = EXACT_UP_TO  # in a larger assortment
    _made: WeakKeyDictionary[Assortment, dict[bool, Front]] = field(default_factory=WeakKeyDictionary, init=False)

    def of(self, assortment: Assortment, whole: bool = False) -> Front:
        made = self._made.setdefault(assortment, {})
        if whole not in made:
            fame = self.fame if assortment.flags is None else np.where(assortment.flags, self.fame, -np.inf)
            offered = np.flatnonzero(fame > -np.inf)
            items = offered
            if not whole and len(offered) > max(EXACT_UP_TO, self.size):
                items = np.sort(offered[best(fame[None, offered], self.size)[0][0]])
            columns = np.full(len(fame), -1, np.int32)
            columns[items] = np.arange(len(items))
            made[whole] = Front(items.astype(np.int32), columns, fame, len(items) == len(offered))
        return made[whole]

    @property
    def width(self) -> int:
        return self.size if len(self.fame) > EXACT_UP_TO else len(self.fame)


@dataclass(frozen=True)
class Layout:
    """An index, prepared for one front."""

    panels: Panels  # the front's vectors, with the base as their last factor
    bases: Floats  # for each item; -inf outside the assortment
    by_token: sparse.csr_array | None


@dataclass(frozen=True, eq=False)
class Index:
    """Item i scores (base[i] + Σ user's vector · vectors[i] + (user's tokens @ by_token)[i] + links) · scales[i]."""

    fronts: Fronts
    base: Floats
    vectors: Sequence[Floats | SharedRows] = ()  # each is items by factors
    by_token: sparse.csr_array | None = None  # tokens by items. Its rows may be as long as the catalogue
    scales: Floats | None = None
    log_odds: bool = False  # or else the scores are at least 0, and grow in step with chances
    _layouts: WeakKeyDictionary[Front, Layout] = field(default_factory=WeakKeyDictionary, init=False)
    _boosted: dict[int, tuple[Floats, Index]] = field(default_factory=dict, init=False)

    def laid_out(self, front: Front) -> Layout:
        if front not in self._layouts:
            panels = Panels(np.column_stack([each[front.items] for each in (*self.vectors, self.base)]))
            bases = np.where(front.fame > -np.inf, self.base, -np.inf).astype(np.float32)
            self._layouts[front] = Layout(panels, bases, front.pruned(self.by_token))
        return self._layouts[front]

    def boosted(self, boosts: Floats) -> Index:
        if id(boosts) not in self._boosted:
            positive = np.maximum(boosts, np.float32(SMALLEST_BOOST))
            index = replace(self, fronts=Fronts(self.fronts.fame * positive, self.fronts.size))
            if self.log_odds:
                index = replace(index, base=self.base + np.log(positive))
            else:
                index = replace(index, scales=positive if self.scales is None else self.scales * positive)
            self._boosted[id(boosts)] = boosts, index  # while the array is held, no other can have its id
        return self._boosted[id(boosts)][1]
