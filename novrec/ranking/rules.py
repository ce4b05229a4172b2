"""Everything that decides a list, besides the model's scores and the user's own block."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from novrec.arrays import Floats, Ints
from novrec.config.model import ListSettings, NoveltySettings
from novrec.data.dataset import Dataset
from novrec.data.genres import Genres
from novrec.errors import InputError
from novrec.ranking.novelty import rarity_of


@dataclass(frozen=True)
class Rules:
    size: int
    exclude_seen: bool
    popularity: Floats  # the scores of a user with no likes
    genres: Genres
    rarity: Ints
    method: str = "shift"
    measure: str = "genres"
    weight: float = 0.0  # of novelty against score

    @classmethod
    def of(cls, data: Dataset, lists: ListSettings, novelty: NoveltySettings | None = None) -> Rules:
        """Where `novelty` gives an aim in place of a weight, the weight is 0 until the dial finds it."""
        likes, genres = data.counts.item_likes, data.catalogue.genres
        rules = cls(lists.size, lists.exclude_seen, likes.astype(np.float32), genres, rarity_of(likes))
        if novelty is None:
            return rules
        return replace(rules, method=novelty.method, measure=_measure(novelty, genres), weight=novelty.weight or 0.0)

    def weighted(self, weight: float) -> Rules:
        return replace(self, weight=weight)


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
