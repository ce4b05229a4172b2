"""The components on an executor: laid out once for all its blocks, and then for a few users."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.timeline import DAY
from novrec.data.trends import fade
from novrec.kernels.sparse import compact, strongest, strongest_products
from novrec.models.hybrid.own_items import OwnItems
from novrec.models.hybrid.scope import Scope
from novrec.models.hybrid.traits import Traits
from novrec.models.sparse_scores import pruned_histories, weighted_histories
from novrec.models.translation.ensembles import LogLinear
from novrec.models.translation.subtranslations import SubTranslations
from novrec.ranking.dense import SharedRows
from novrec.ranking.eligibility import Assortment
from novrec.ranking.index import Fronts, Index

MOST_LINKS = 400  # from one like. A best seller has faint ones to thousands of items, which would cost most of the time
REGRESSIONS = ("successors", "recent_neighbours")  # besides the neighbours
SLOW_DECAY = 0.8  # for each basket back: a longer memory than the translation model's
HISTORY_MEMORY = 1.5  # a user's own likes fade this many times more slowly than recent pairs
GUESSES = 50
FRONT = 2048  # the items that the first stage scores for everyone. Links reach the others
RISE_POWER = 0.3
NEW_ITEM_DISCOUNT, NEW_ITEMS_SHARE = 0.25, 0.1


@dataclass(frozen=True)
class Tables:
    """What the hybrid broadcasts, besides the translation tables."""

    links: dict[str, sparse.csr_array]  # each is history items by items
    traits: Traits
    ensemble: LogLinear
    item_factors: SharedRows  # BPR's

    def evidence(self, parts: SubTranslations, scope: Scope) -> Evidence:
        """It stays with the broadcast, so a worker lays it out once however many blocks it serves."""
        if (made := vars(self).get("_evidence")) is None or made.scope != scope:
            made = vars(self)["_evidence"] = Evidence(self, parts, scope)
        return made


class Evidence:
    """What the components say of the items."""

    def __init__(self, tables: Tables, parts: SubTranslations, scope: Scope) -> None:
        self.item_factors, self.traits, self.scope = tables.item_factors, tables.traits, scope
        self.translator, self.new = parts.translator, parts.new
        followers = self.translator.followers
        self.links = tables.links | {"followers": followers}
        if scope.ordered and not scope.only_habits:
            self.links["leaders"] = strongest(compact(followers.T), MOST_LINKS)
        # Few links lead to an item in a regression, so it is often quicker to trace those back.
        self.transposes = {name: compact(self.links[name].T) for name in REGRESSIONS if name in self.links}
        self.transposes["neighbours"] = self.links["reverse_neighbours"]
        self.field_weights = tables.ensemble.translation_weights(parts)
        # The part of the translation score that is the same for everyone.
        self.base = tables.ensemble.base(parts) + np.float32(np.log(new_item_discount(self.new))) * self.new
        self.mixture = self.translator.mixture(self.field_weights)
        self.factor_lengths = np.linalg.norm(self.item_factors.table, axis=1)[self.item_factors.rows]
        self.known = Assortment.of(~self.new)
        self.columns: dict[tuple[str, ...], Floats] = {}  # of item signals, by their names

    @cached_property
    def indexes(self) -> dict[str, Index]:
        """The item side of each source of candidates."""
        is_timed = bool(self.scope.horizon)
        fame = self.relative("likes") + (self.relative("short trend") + self.uptake if is_timed else 0)
        fronts = Fronts(fame, FRONT)
        taste = self.mixture.index(fronts, self.base + (np.log(self.rise) if is_timed else 0))
        sales = Index(fronts, 1e-6 * self.traits["best_sellers"] if is_timed else 1e-9 * self.traits["likes"])
        indexes = {"taste": replace(taste, vectors=[*taste.vectors, self.item_factors]), "sales": sales}
        if is_timed:
            indexes["rising"] = replace(sales, scales=self.rise**RISE_POWER)
            indexes["trend"] = self.mixture.index(fronts, np.log(self.uptake))
        return indexes

    def relative(self, trait: str) -> Floats:
        """(x + ½) / (the mean x of liked items + ½): a count as a share, which means the same on a longer log."""
        column = self.traits[trait]
        return (column + 0.5) / np.float32(column.sum() / max(np.count_nonzero(self.traits["likes"]), 1) + 0.5)

    @cached_property
    def rise(self) -> Floats:
        """How much more of the likes an item has lately than it had."""
        return self.relative("short trend") / self.relative("long trend")

    @cached_property
    def usual_gaps(self) -> Floats:
        """The mean days between one user's events on each item, shrunk by two typical gaps."""
        returns, days = self.traits["returns"], self.traits["days_between"]
        return (days + 2 * (days.sum() + 1) / (returns.sum() + 1)) / (returns + 2)

    @cached_property
    def uptake(self) -> Floats:
        return self.relative("short first likes")


def new_item_discount(new: Flags) -> float:
    """Translation takes an item without likes for a typical one, but many are merely unwanted, so their odds are cut.

    However many there are, together they count for no more than NEW_ITEMS_SHARE of the others.
    """
    count = int(new.sum())
    return min(NEW_ITEM_DISCOUNT, NEW_ITEMS_SHARE * max(len(new) - count, 1) / max(count, 1))


class Histories:
    """A few users' likes, weighted in the ways that the signals need. Each weighting is users by items."""

    def __init__(self, evidence: Evidence, block: UserBlock, user_factors: Floats, users: Ints) -> None:
        self.evidence, self.users, self.likes = evidence, users, block.likes.take(users)
        self.tastes = user_factors[users]  # BPR's
        self._block, self._user_factors, self._size = block, user_factors, len(evidence.new)

    def take(self, rows: Ints) -> Histories:
        if len(rows) == len(self.users):
            return self
        return Histories(self.evidence, self._block, self._user_factors, self.users[rows])

    @cached_property
    def whole(self) -> sparse.csr_array:
        return weighted_histories(self.likes, self._size)

    @cached_property
    def latest(self) -> sparse.csr_array:
        """As the translation model weighs them: mostly the last few baskets, in rows of length 1."""
        return self.evidence.translator.histories(self.likes)

    @cached_property
    def recent(self) -> sparse.csr_array:
        return weighted_histories(self.likes, self._size, SLOW_DECAY)

    @cached_property
    def last_basket(self) -> sparse.csr_array:
        return weighted_histories(self.likes, self._size, 0)

    @cached_property
    def by_count(self) -> sparse.csr_array:
        return self.likes.matrix(self._size, self._log_counts)

    @cached_property
    def faded(self) -> sparse.csr_array:
        """By count, and by `fading`."""
        return pruned_histories(self.likes, self._size, self.fading(self.likes.last_times) * self._log_counts)

    def fading(self, times: Floats | None) -> Floats:
        """The weight of each like's time, from its user's own last like, so that a long absence erases no taste."""
        half_life = self.evidence.scope.half_life
        assert times is not None and half_life
        return fade((self.last_times[self.likes.owners] - times) / DAY, HISTORY_MEMORY * half_life)

    @cached_property
    def guesses(self) -> sparse.csr_array:
        """Not likes, but the other items that they put the most neighbour weight on, with those sums."""
        likes, table = (self.faded, "recent_neighbours") if self.evidence.scope.horizon else (self.whole, "neighbours")
        return strongest_products(likes, self.evidence.links[table], GUESSES)

    def of_kind(self, number: int) -> sparse.csr_array:
        """The items that have an event of one kind."""
        events = self.own.events
        events = events.keep(events.is_of_kind(number))
        return events.keep(events.pair_starts).matrix(self._size)

    @cached_property
    def last_times(self) -> Floats:
        assert self.likes.last_times is not None
        return self.likes.last_times[self.likes.offsets[1:] - 1]

    @cached_property
    def own(self) -> OwnItems:
        return OwnItems(self._block.events.take(self.users))

    @cached_property
    def _log_counts(self) -> Floats:
        counts = self.likes.counts
        return np.ones(len(self.likes.items), np.float32) if counts is None else np.log2(1 + counts)
