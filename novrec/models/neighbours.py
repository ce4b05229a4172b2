"""The neighbours model: a user's score for an item is the sum of its weights on the items that they liked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pyspark import RDD
from scipy import sparse

from novrec.config.model import ModelSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.models.base import Model
from novrec.models.cocounts import KEEP, PairCounts, count_pairs, item_ranges
from novrec.models.regression import regress
from novrec.models.sparse_scores import (
    compact,
    load_table,
    renumbered,
    save_table,
    sparse_scores,
    strongest,
    weighted_histories,
)
from novrec.progress import step
from novrec.ranking.scores import Scorer

if TYPE_CHECKING:
    from novrec.storage import Folder

LINKS_PER_TASK = 2_000_000  # about a second's work
TIE_BREAK = 1e-6  # the most that popularity adds: it orders the items that no like links to


@dataclass(frozen=True)
class Neighbours(Model):
    settings: ModelSettings
    weights: sparse.csr_array  # liked items by the items that they predict

    @classmethod
    def fit(cls, data: Dataset, settings: ModelSettings, seed: int, start: Self | None = None) -> Self:
        """The solution is computed outright, so it needs no seed and no start."""
        return cls.from_counts(data, settings, neighbour_counts(data, settings))

    @classmethod
    def from_counts(cls, data: Dataset, settings: ModelSettings, counts: PairCounts) -> Self:
        edges = item_ranges(np.diff(counts.pairs.indptr), LINKS_PER_TASK)
        ranges = list(map(slice, edges[:-1], edges[1:]))
        shared = data.context.broadcast(counts)
        with step("Regressing items on their neighbours"):
            tasks = data.context.parallelize(ranges, len(ranges))
            parts = tasks.map(lambda items: regress(shared.value, items, settings.neighbours, settings.ridge)).collect()
        shared.destroy()
        return cls(settings, compact(sparse.vstack(parts).T))

    def finish(self, data: Dataset) -> Self:
        return self.fit(data, self.settings, seed=0)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        likes = data.counts.item_likes
        shared = data.context.broadcast((self.weights, TIE_BREAK * likes / likes.max(initial=1)))

        def scorer(block: UserBlock) -> Scorer:
            weights, base = shared.value
            return lambda users: sparse_scores(weighted_histories(block.likes.take(users), len(base)), weights, base)

        return data.blocks.map(lambda block: (block, scorer(block)))

    def similar(self, data: Dataset, count: int) -> sparse.csr_array:
        """By the two items' weights on each other. One direction alone would favour the popular or the rare."""
        return strongest(self.weights + self.weights.T, count)

    def save(self, folder: Folder, data: Dataset) -> None:
        save_table(folder, "neighbours.parquet", self.weights)

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: ModelSettings, renumbering: sparse.csr_array) -> Self:
        return cls(settings, renumbered(load_table(folder, "neighbours.parquet"), renumbering))

    @property
    def facts(self) -> dict[str, Any]:
        return {"links": int(self.weights.nnz)}


def neighbour_counts(data: Dataset, settings: ModelSettings) -> PairCounts:
    return count_pairs(data, keep=max(KEEP, settings.neighbours))
