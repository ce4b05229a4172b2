"""Each item's list of others. The executors make and write them, a range of items at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql.types import StructType
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.config.lists import ListSettings
from novrec.data.dataset import Dataset
from novrec.data.exchange import TASKS_A_CORE
from novrec.data.rows import offsets_of
from novrec.kernels.top import best, tiles
from novrec.ranking.candidates import SPARE
from novrec.ranking.dense import FactorScorer
from novrec.ranking.merchandising import Caps
from novrec.ranking.scores import Scored
from novrec.ranking.tables import typed_ids

ENTRIES_AT_ONCE = 300_000
COSINES = 10**10  # in all: about ten seconds of one core


class Related(Protocol):
    """Items by items. A sparse table is one, and so is `OnDemand`."""

    def __getitem__(self, items: slice, /) -> sparse.csr_array: ...


@dataclass(frozen=True)
class OnDemand:
    """Rows that are worked out where they are needed. `rows` is pickled, so it cannot be a closure."""

    rows: Callable[[slice], sparse.csr_array]

    def __getitem__(self, items: slice, /) -> sparse.csr_array:
        return self.rows(items)


def similar_schema(data: Dataset) -> StructType:
    ids = StructType().add("item_id", data.item_type).add("similar_item_id", data.item_type)
    return ids.add("rank", "integer").add("score", "float")


def similar_tables(related: Callable[[int], Related], data: Dataset, lists: ListSettings) -> RDD[pa.Table]:
    """The lists within the caps, and without the items that nobody may be offered.

    `related` is given the most entries that a row needs.
    """
    caps, size, context = Caps.of(data.catalogue, lists.cap), lists.size, data.context
    count = size * (SPARE if caps or not data.listable.all() else 1)
    shared = context.broadcast((related(count), data.listable, caps, typed_ids(data)))
    names = similar_schema(data).names
    firsts = range(0, len(data.catalogue), at_once := max(1, ENTRIES_AT_ONCE // count))

    def table(first: int) -> pa.Table:
        related, listable, caps, ids = shared.value
        ordered = _in_order(related[first : first + at_once], listable)
        kept = caps.admit(ordered.items, size) if caps else ordered.filled
        ranks = kept.cumsum(axis=1, dtype=np.int32)
        at = np.nonzero(kept & (ranks <= size))
        return pa.table([ids.take(first + at[0]), ids.take(ordered.items[at]), ranks[at], ordered.scores[at]], names)

    return context.parallelize(firsts, min(len(firsts), TASKS_A_CORE * context.defaultParallelism)).map(table)


def similar_by_cosine(item_factors: Floats, item_likes: Ints, count: int) -> Related:
    """Each liked item's nearest in factor space. In a huge catalogue they are sought among the most liked."""
    liked = int(np.count_nonzero(item_likes))
    targets = np.sort(np.argsort(-item_likes, kind="stable")[:liked][: max(count + 1, COSINES // max(liked, 1))])
    directions = item_factors / np.maximum(np.linalg.norm(item_factors, axis=1, keepdims=True), 1e-12)
    return OnDemand(partial(_nearest, directions, item_likes > 0, targets, count))


def _nearest(directions: Floats, liked: Flags, targets: Ints, count: int, items: slice) -> sparse.csr_array:
    first, end, _ = items.indices(len(liked))
    scorer, nearest = FactorScorer(directions, directions[targets]), Scored.empty(end - first, count)
    for rows in tiles(np.flatnonzero(liked[items]), len(targets)):
        values, own = scorer(first + rows).values, np.searchsorted(targets, first + rows)
        among = np.flatnonzero(targets.take(own, mode="clip") == first + rows)
        values[among, own[among]] = -np.inf
        nearest.items[rows], nearest.scores[rows] = best(values, count)
    filled = nearest.filled
    entries = nearest.scores[filled], targets[nearest.items[filled]], offsets_of(filled.sum(axis=1))
    return sparse.csr_array(entries, shape=(end - first, len(liked)))


def _in_order(rows: sparse.csr_array, listable: Flags) -> Scored:
    """Each row's listable items, best first. Ties go to the first item."""
    rows = rows.sorted_indices()
    lengths = np.diff(rows.indptr)
    padded = Scored.empty(len(lengths), lengths.max(initial=1))
    filled = np.arange(padded.items.shape[1]) < lengths[:, None]
    padded.items[filled], padded.scores[filled] = rows.indices, np.where(listable[rows.indices], rows.data, -np.inf)
    return padded.top(filled.shape[1])
