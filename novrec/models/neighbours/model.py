"""The neighbours model: a user's score for an item is the sum of its weights on the items that they liked."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pyspark import RDD
from scipy import sparse

from novrec.arrays import Ints
from novrec.config import Config
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.kernels.sparse import compact, strongest, strongest_sources
from novrec.models.base import Memory, ModelWithoutChoices, Range
from novrec.models.cocounts import KEEP, Pairing, count_pairs, pairs_memory
from novrec.models.neighbours.regression import Regression, solved
from novrec.models.neighbours.settings import NeighboursSettings
from novrec.models.sparse_scores import load_table, renumbered, save_table, weighted_histories
from novrec.ranking.index import Fronts, Index
from novrec.ranking.scores import NarrowScorer, Scorer
from novrec.ranking.search import Search

if TYPE_CHECKING:
    from novrec.storage import Folder

TIE_BREAK = 1e-6  # the most that popularity adds: it orders the items that no like links to
FRONT = 2048  # the search is exact with any size, since links and popularity are all that there is


@dataclass(frozen=True)
class Neighbours(ModelWithoutChoices[NeighboursSettings]):
    settings: NeighboursSettings
    weights: sparse.csr_array  # liked items by the items that they predict

    @classmethod
    def search_space(cls, config: Config) -> dict[str, Range]:
        return {"neighbours": Range(20, 300, log=True), "ridge": Range(3.0, 300.0, log=True)}

    @classmethod
    def memory(cls, data: Dataset, settings: NeighboursSettings) -> Memory:
        return pairs_memory(data)

    @classmethod
    def fit(cls, data: Dataset, settings: NeighboursSettings, seed: int, start: Self | None = None) -> Self:
        """The solution is computed outright, so it needs no seed and no start."""
        [counts] = count_pairs(data, pairing_for(settings))
        [weights] = solved(data.context, Regression(counts, settings.neighbours, settings.ridge))
        return cls(settings, weights)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        likes = data.counts.item_likes
        base = (TIE_BREAK * (likes + 1) / (likes.max() + 1)).astype(np.float32)
        shared = data.context.broadcast((self.weights, compact(self.weights.T), base))

        def scorer(block: UserBlock) -> Scorer:
            weights, transposed, base = shared.value
            index = Index(Fronts(base, FRONT), base)

            def scores(users: Ints) -> Search:
                histories = weighted_histories(block.likes.take(users), len(base))
                explain = partial(strongest_sources, histories, transposed)
                return Search(index, len(users), products=[(histories, weights)], explain=explain)

            return NarrowScorer(scores, index.fronts.width)

        return data.blocks.map(lambda block: (block, scorer(block)))

    def similar(self, data: Dataset, count: int) -> sparse.csr_array:
        """By the two items' weights on each other. One direction alone would favour the popular or the rare."""
        return strongest(self.weights + self.weights.T, count)

    def save(self, folder: Folder, data: Dataset) -> None:
        save_table(folder, "neighbours.parquet", self.weights)

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: NeighboursSettings, renumbering: sparse.csr_array) -> Self:
        return cls(settings, renumbered(load_table(folder, "neighbours.parquet"), renumbering))

    @property
    def facts(self) -> dict[str, Any]:
        return {"links": int(self.weights.nnz)}


def pairing_for(settings: NeighboursSettings) -> Pairing:
    return Pairing(keep=max(KEEP, settings.neighbours))
