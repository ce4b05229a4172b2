"""The baseline: every user gets the items that most users like."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark import RDD
from scipy import sparse

from novrec.arrays import Floats
from novrec.config.model import ModelSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.rows import offsets_of
from novrec.models.base import Model
from novrec.ranking.scores import Scorer, same_for_everyone
from novrec.storage import Folder


@dataclass(frozen=True)
class Popular(Model):
    settings: ModelSettings
    likes: Floats

    @classmethod
    def fit(cls, data: Dataset, settings: ModelSettings, seed: int, start: Self | None = None) -> Self:
        return cls(settings, data.counts.item_likes.astype(np.float32))

    def finish(self, data: Dataset) -> Self:
        return self.fit(data, self.settings, seed=0)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        likes = data.context.broadcast(self.likes)
        return data.blocks.map(lambda block: (block, same_for_everyone(likes.value)))

    def similar(self, data: Dataset, count: int) -> sparse.csr_array:
        """The model knows no likeness, so each item gets the most popular others."""
        size = len(self.likes)
        leaders = np.tile(np.argsort(-self.likes, kind="stable")[: count + 1].astype(np.int32), (size, 1))
        others = leaders != np.arange(size)[:, None]
        others &= others.cumsum(axis=1) <= count
        columns = leaders[others]
        return sparse.csr_array((self.likes[columns], columns, offsets_of(others.sum(axis=1))), shape=(size, size))

    def save(self, folder: Folder, data: Dataset) -> None:
        folder.write_table("likes.parquet", pa.table({"likes": self.likes}))

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: ModelSettings, renumbering: sparse.csr_array) -> Self:
        return cls(settings, renumbering @ folder.read_table("likes.parquet")["likes"].to_numpy())
