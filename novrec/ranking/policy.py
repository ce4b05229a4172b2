"""Everything that decides a list, besides the model's scores and the user's own block."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from novrec.arrays import Ints
from novrec.config.lists import MAIN, Arm, ListSettings, NoveltySettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.genres import Genres
from novrec.data.trends import BestSellers
from novrec.errors import InputError
from novrec.ranking.eligibility import EVERYTHING, Assortment, Eligibility
from novrec.ranking.merchandising import Merchandising
from novrec.ranking.novelty import rarity_of


@dataclass(frozen=True)
class ListPolicy:
    size: int
    repeats: bool  # whether seen items may be listed
    best_sellers: BestSellers  # for a user with no likes
    genres: Genres
    rarity: Ints
    method: str = "shift"
    measure: str = "genres"
    weight: float = 0.0  # of novelty against score
    only_seen: bool = False
    assortment: Assortment = EVERYTHING  # the blocks have the allow and deny lists that differ between users
    rules: Merchandising = field(default_factory=Merchandising)
    restricted_by: str = MAIN  # the key of a placement or arm whose own allow and deny lists also bind
    best_sellers_only: bool = False  # every user is treated as one with no likes

    @classmethod
    def of(
        cls, data: Dataset, lists: ListSettings, novelty: NoveltySettings | None = None, key: str = MAIN
    ) -> ListPolicy:
        """Where `novelty` gives an aim in place of a weight, the weight is 0 until the dial finds it."""
        genres = data.catalogue.genres
        policy = cls(
            lists.size,
            lists.repeats,
            data.best_sellers,
            genres,
            rarity_of(data.counts.item_likes),
            only_seen=lists.only_seen,
            assortment=Assortment.of(data.listable_in.get(key, data.listable)),
            rules=Merchandising.of(data, lists),
            restricted_by=key if lists.allow or lists.deny else MAIN,
            best_sellers_only=isinstance(lists, Arm) and lists.kind == "popular",
        )
        if novelty is None:
            return policy
        return replace(policy, method=novelty.method, measure=_measure(novelty, genres), weight=novelty.weight or 0.0)

    @property
    def pool(self) -> Hashable:
        """Policies that agree on this have the same candidates, with the same scores."""
        return self.repeats, self.only_seen, self.restricted_by, self.rules.boost, self.best_sellers_only

    def weighted(self, weight: float) -> ListPolicy:
        return replace(self, weight=weight)

    def eligibility(self, block: UserBlock, users: Ints) -> Eligibility:
        return Eligibility.of(block, users, self.repeats, self.only_seen, self.restricted_by).within(self.assortment)


def _measure(novelty: NoveltySettings, genres: Genres) -> str:
    if genres.described.any():
        return novelty.measure or "genres"
    needs_genres = {
        'novelty.measure = "genres"': novelty.measure == "genres",
        'novelty.method = "mmr"': novelty.method == "mmr",
        "novelty.target_epd": novelty.target_epd is not None,
    }
    for setting, is_set in needs_genres.items():
        if is_set:
            raise InputError(
                f"{setting} needs genres, and no item has any.\n"
                "Set items.genres, or spend max_accuracy_loss or a weight on the long tail."
            )
    return "long-tail"
