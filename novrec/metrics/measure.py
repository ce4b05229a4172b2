"""Metrics of lists against held-out likes, summed on the executors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from pyspark import RDD
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import added_up
from novrec.data.genres import Genres
from novrec.data.rows import Rows
from novrec.metrics import definitions as metrics
from novrec.metrics.moments import Moments
from novrec.ranking.scores import Lists

Key = TypeVar("Key")


@dataclass(frozen=True)
class Measured:
    """Means over `users`, and their standard errors. Both are empty without users.

    `coverage`, `gini` and `with_genres` describe all the lists together, so they have no error.
    A catalogue without genres has no `epd`, `eild` or `with_genres`.
    """

    means: dict[str, float]
    errors: dict[str, float]
    users: int


@dataclass(frozen=True)
class Tally:
    """Sums over users, from which their means follow."""

    users: int
    moments: dict[str, Moments]  # by metric
    times_listed: sparse.csr_array  # one row, by item

    def __add__(self, other: Tally) -> Tally:
        moments = added(self.moments, other.moments)
        return Tally(self.users + other.users, moments, self.times_listed + other.times_listed)


@dataclass(frozen=True)
class MetricInputs:
    """What the metrics need to know of the training data."""

    genres: Genres
    item_likes: Ints
    users: int

    @classmethod
    def of(cls, data: Dataset) -> MetricInputs:
        return cls(data.catalogue.genres, data.counts.item_likes, data.counts.users_with_likes)

    def per_user(self, block: UserBlock, users: Ints, items: Ints) -> dict[str, Floats]:
        return accuracy(items, block.held_out.take(users)) | self.novelty(block, users, items)

    def novelty(self, block: UserBlock, users: Ints, items: Ints) -> dict[str, Floats]:
        """The metrics that need no held-out likes."""
        values = {}
        if self.genres.vectors.nnz:
            values["epd"] = metrics.epd(items, block.likes.take(users), self.genres)
            values["eild"] = metrics.eild(items, self.genres)
        values["epc"] = metrics.epc(items, self.item_likes, self.users)
        values["efd"] = metrics.efd(items, self.item_likes)
        return values

    def tally(self, values: Mapping[str, Floats], items: Ints) -> Tally:
        moments = {name: Moments.of(each) for name, each in values.items()}
        times_listed = np.bincount(items[items >= 0], minlength=len(self.item_likes))
        return Tally(len(items), moments, sparse.csr_array(times_listed[None]))

    def tally_lists(self, block: UserBlock, lists: Lists) -> Tally:
        measurable = np.isin(lists.users, block.measurable)
        return self.tally(
            self.per_user(block, lists.users[measurable], lists.items[measurable]), lists.items[measurable]
        )

    def measured(self, tally: Tally) -> Measured:
        if not tally.users:
            return Measured({}, {}, 0)
        means = {name: each.mean for name, each in tally.moments.items()}
        errors = {name: each.error for name, each in tally.moments.items()}
        times_listed = tally.times_listed.toarray()[0]
        means["coverage"] = float(np.mean(times_listed > 0))
        means["gini"] = metrics.gini(times_listed)
        if self.genres.vectors.nnz:
            means["with_genres"] = float(times_listed[self.genres.described].sum() / max(times_listed.sum(), 1))
        return Measured(means, errors, tally.users)


def measure_many(lists: RDD[tuple[UserBlock, Sequence[Lists]]], data: Dataset) -> list[Measured]:
    """Each system's metrics, over those users in its lists who have a history and a held-out like. One Spark job.

    The lists are for the same users, and `ndcg_lost` is what each system loses against the first, user by user.
    """
    inputs = MetricInputs.of(data)
    shared = data.context.broadcast(inputs)

    def tallies(block: UserBlock, several: Sequence[Lists]) -> dict[int, Tally]:
        users, measurable = several[0].users, np.isin(several[0].users, block.measurable)
        items = [each.items[measurable] for each in several]
        values = [shared.value.per_user(block, users[measurable], each) for each in items]
        paired = [each | {"ndcg_lost": values[0]["ndcg"] - each["ndcg"]} for each in values]
        return dict(enumerate(map(shared.value.tally, paired, items)))

    totals = summed(lists.map(lambda pair: tallies(*pair)))
    shared.unpersist()
    return [inputs.measured(total) for total in totals.values()]


def measure_each(lists: RDD[tuple[UserBlock, dict[Key, Lists]]], data: Dataset) -> dict[Key, Measured]:
    """The same by key, with no pairing. A block's systems may be spread over several elements."""
    inputs = MetricInputs.of(data)
    shared = data.context.broadcast(inputs)
    totals = summed(lists.map(lambda pair: {k: shared.value.tally_lists(pair[0], v) for k, v in pair[1].items()}))
    shared.unpersist()
    return {key: inputs.measured(total) for key, total in totals.items()}


def measure_novelty(lists: RDD[tuple[UserBlock, Lists]], data: Dataset) -> Measured:
    """The metrics that need no held-out likes, over all the users of the lists."""
    inputs = MetricInputs.of(data)
    shared = data.context.broadcast(inputs)

    def tally(block: UserBlock, lists: Lists) -> Tally:
        return shared.value.tally(shared.value.novelty(block, lists.users, lists.items), lists.items)

    return inputs.measured(added_up(lists.map(lambda pair: tally(*pair)), Tally.__add__))


def accuracy(items: Ints, relevant: Rows) -> dict[str, Floats]:
    definitions = metrics.precision, metrics.recall, metrics.ndcg, metrics.hit_rate
    return {metric.__name__: metric(items, relevant) for metric in definitions}


def added(some: dict[Key, Any], others: dict[Key, Any]) -> dict[Key, Any]:
    return some | {key: some[key] + value if key in some else value for key, value in others.items()}


def summed(sums: RDD[dict[Key, Any]]) -> dict[Key, Any]:
    return added_up(sums, added)
