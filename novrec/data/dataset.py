"""A catalogue on the driver, and user blocks on the executors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from pyspark import RDD, SparkContext, StorageLevel
from pyspark.sql import SparkSession
from pyspark.sql.types import DataType

from novrec.arrays import Flags, Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.catalogue import Catalogue
from novrec.data.events import Events, Likes
from novrec.data.exchange import added_up
from novrec.data.timeline import Timeline
from novrec.data.trends import BestSellers, Trends


@dataclass(frozen=True)
class Counts:
    """Sums over blocks."""

    users: int
    users_with_likes: int
    measurable: int  # users with a history and a held-out like
    held_out: int
    pairs: int  # of a user and an item that have any event
    repeated_likes: int  # those with a count other than 1
    served: int
    item_likes: Ints  # how many users like each item
    item_goals: Ints  # the same, by goal events alone
    timeline: Timeline

    @classmethod
    def of(cls, block: UserBlock, catalogue_size: int) -> Counts:
        likes, goals = block.likes, block.goal_likes
        item_likes = np.bincount(likes.items, minlength=catalogue_size)
        return cls(
            users=len(block),
            users_with_likes=int(np.count_nonzero(likes.lengths)),
            measurable=len(block.measurable),
            held_out=len(block.held_out.items),
            pairs=int(np.count_nonzero(block.events.pair_starts)),
            repeated_likes=0 if likes.counts is None else int(np.count_nonzero(likes.counts != 1)),
            served=int(block.served.sum()),
            item_likes=item_likes,
            item_goals=item_likes if goals is likes else np.bincount(goals.items, minlength=catalogue_size),
            timeline=Timeline.of(block.events.times),
        )

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def likes(self) -> int:
        return int(self.item_likes.sum())


@dataclass(frozen=True)
class Holdout:
    """How a dataset's held-out likes were chosen."""

    split: str  # time, last or random; or given, for a test table
    cut: float | None = None  # of a split in time, in epoch seconds
    days: float | None = None  # from the cut to the end of the log
    user_share: float = 1.0  # of the users who could have held-out likes, the share that has
    note: str | None = None  # why this is not what was asked for, or what is usual
    repeats: bool = False  # of a draw: whether it takes one of a pair's several events, and leaves the others


@dataclass(frozen=True)
class Dataset:
    spark: SparkSession
    catalogue: Catalogue
    blocks: RDD[UserBlock]  # block b is the one element of partition b, and may have no users
    timed: bool  # by a clock, or only in order
    user_type: DataType
    item_type: DataType
    listable: Flags  # the items that pass those allow and deny lists that bind everyone
    repeats: bool = False  # whether lists may hold seen items, so that a repeat can be a held-out like
    kinds: tuple[str, ...] = ()  # of event, the goals first. Empty if the log names none
    segment_count: int = 0  # of `users.segments`
    holdout: Holdout | None = None
    mixed: bool = False  # whether some placement or arm differs from the main lists in `repeats`
    listable_in: Mapping[str, Flags] = field(default_factory=dict)  # `listable` for each placement and arm, by key

    @property
    def any_repeats(self) -> bool:
        return self.repeats or self.mixed

    @property
    def context(self) -> SparkContext:
        return self.spark.sparkContext

    @cached_property
    def counts(self) -> Counts:
        size = len(self.catalogue)
        return added_up(self.blocks.map(lambda block: Counts.of(block, size)), Counts.__add__, 16 * size)

    @property
    def has_clock(self) -> bool:
        return self.timed and self.counts.timeline.is_clock

    @cached_property
    def trends(self) -> Trends:
        """Each item's events by age. It needs a clock."""
        return Trends.of(self.blocks, self.counts.timeline, len(self.catalogue), len(self.kinds))

    @cached_property
    def best_sellers(self) -> BestSellers:
        """Recent ones with a clock, and else those of all time."""
        trends = self.trends if self.has_clock else None
        return BestSellers.of(self.blocks, self.counts.item_goals, trends, self.segment_count)

    @cached_property
    def first_logged(self) -> Floats:
        """When each item was first logged, which is infinite if it never was. Without times, it is 0 if it ever was."""
        size = len(self.catalogue)

        def of_block(block: UserBlock) -> Floats:
            first = np.full(size, np.inf)
            for events in (block.events, block.older):
                np.minimum.at(first, events.items, 0 if events.times is None else events.times)
            return first

        return added_up(self.blocks.map(of_block), np.minimum, 8 * size)

    def map(self, change: Callable[[UserBlock], UserBlock]) -> Dataset:
        """The dataset with each block changed. The change keeps the users, and is redone at each use."""
        return replace(self, blocks=self.blocks.map(change))

    def likes_of(self, items: Ints) -> Dataset:
        """Only the likes of some items, on a catalogue of those alone. `items` is ascending, and the users stay."""
        places = np.full(len(self.catalogue), -1, np.int32)
        places[items] = np.arange(len(items))
        shared = self.context.broadcast(places)

        def narrowed(block: UserBlock) -> UserBlock:
            likes, nothing = Likes(block.likes.offsets, shared.value[block.likes.items]), Events.empty(len(block))
            contents = nothing, likes.keep(likes.items >= 0), nothing, Likes.empty(len(block))
            return UserBlock(block.index, block.user_ids, block.keys, *contents, block.served)

        catalogue, counts = Catalogue.of(None, [self.catalogue.ids.take(items)], None), self.counts
        data = replace(self.map(narrowed), catalogue=catalogue, listable=self.listable[items], listable_in={})
        vars(data)["counts"] = replace(counts, item_likes=counts.item_likes[items], item_goals=counts.item_goals[items])
        return data

    def holding_out(self, holdout: Holdout, change: Callable[[UserBlock], UserBlock]) -> Dataset:
        """The same for a change that holds out likes. Its result is cached, until `release`."""
        return replace(self, blocks=self.blocks.map(change).persist(StorageLevel.MEMORY_AND_DISK), holdout=holdout)

    def release(self) -> None:
        self.blocks.unpersist()
