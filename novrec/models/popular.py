"""The first baseline: everyone gets the best sellers. With a clock they are the recent ones, and local by segment."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark import RDD
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.config import Config
from novrec.config.model import ModelSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.rows import offsets_of
from novrec.data.trends import BestSellers
from novrec.models.base import Memory, ModelWithoutChoices, Range
from novrec.ranking.best_sellers import FRONT, sales_of
from novrec.ranking.scores import NarrowScorer, Scorer
from novrec.ranking.similar import OnDemand, Related
from novrec.storage import Folder


@dataclass(frozen=True)
class Popular(ModelWithoutChoices[ModelSettings]):
    settings: ModelSettings
    best_sellers: BestSellers

    @classmethod
    def search_space(cls, config: Config) -> dict[str, Range]:
        return {}

    @classmethod
    def memory(cls, data: Dataset, settings: ModelSettings) -> Memory:
        return Memory(shared=4 * len(data.catalogue))

    @classmethod
    def fit(cls, data: Dataset, settings: ModelSettings, seed: int, start: Self | None = None) -> Self:
        return cls(settings, data.best_sellers)

    @staticmethod
    def scorer(block: UserBlock, best_sellers: BestSellers) -> Scorer:
        return NarrowScorer(partial(sales_of, best_sellers, block), FRONT)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        shared, scorer = data.context.broadcast(self.best_sellers), self.scorer
        return data.blocks.map(lambda block: (block, scorer(block, shared.value)))

    def similar(self, data: Dataset, count: int) -> Related:
        """The model knows no likeness, so each item gets the best-selling others."""
        scores = self.best_sellers.scores
        return OnDemand(partial(_best_others, scores, np.argsort(-scores, kind="stable")[: count + 1], count))

    def save(self, folder: Folder, data: Dataset) -> None:
        folder.write_table("likes.parquet", pa.table({"likes": self.best_sellers.scores}))

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: ModelSettings, renumbering: sparse.csr_array) -> Self:
        """The segments' best sellers are today's, since their users may have changed."""
        scores = renumbering @ folder.read_table("likes.parquet")["likes"].to_numpy()
        return cls(settings, replace(data.best_sellers, scores=scores))


def _best_others(scores: Floats, leaders: Ints, count: int, items: slice) -> sparse.csr_array:
    others = leaders != np.arange(*items.indices(len(scores)))[:, None]
    others &= others.cumsum(axis=1) <= count
    columns = np.broadcast_to(leaders, others.shape)[others]
    return sparse.csr_array((scores[columns], columns, offsets_of(others.sum(axis=1))), (len(others), len(scores)))
