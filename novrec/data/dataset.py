"""A catalogue on the driver, and user blocks on the executors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pyspark import RDD, SparkContext
from pyspark.sql import SparkSession
from pyspark.sql.types import DataType

from novrec.arrays import Flags, Ints
from novrec.data.block import UserBlock
from novrec.data.catalogue import Catalogue
from novrec.data.exchange import added_up


@dataclass(frozen=True)
class Counts:
    """Sums over blocks."""

    users: int
    users_with_likes: int
    judged: int
    held_out: int
    passed: int
    served: int
    item_likes: Ints  # how many users like each item

    @classmethod
    def of(cls, block: UserBlock, catalogue_size: int) -> Counts:
        return cls(
            users=len(block),
            users_with_likes=int(np.count_nonzero(block.likes.lengths)),
            judged=len(block.judged),
            held_out=len(block.held_out.items),
            passed=len(block.passed.items),
            served=int(block.served.sum()),
            item_likes=np.bincount(block.likes.items, minlength=catalogue_size),
        )

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def likes(self) -> int:
        return int(self.item_likes.sum())


@dataclass(frozen=True)
class Dataset:
    spark: SparkSession
    catalogue: Catalogue
    blocks: RDD[UserBlock]  # block b is the one element of partition b, and may have no users
    timed: bool
    user_type: DataType
    item_type: DataType
    listable: Flags  # the items that pass those allow and deny lists that bind everyone

    @property
    def context(self) -> SparkContext:
        return self.spark.sparkContext

    @cached_property
    def counts(self) -> Counts:
        size = len(self.catalogue)
        return added_up(self.blocks.map(lambda block: Counts.of(block, size)), Counts.__add__)

    def map(self, change: Callable[[UserBlock], UserBlock]) -> Dataset:
        """The dataset with each block changed. The change keeps the users, and is redone at each use."""
        return replace(self, blocks=self.blocks.map(change))
