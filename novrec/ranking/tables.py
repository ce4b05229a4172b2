"""Lists as rows, with the user's own ids."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import ArrayType, StructType
from scipy import sparse

from novrec.arrays import Flags, Ints
from novrec.config.lists import ListSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import CHUNK_ROWS
from novrec.data.rows import Rows, offsets_of, sort_key
from novrec.ranking.candidates import SPARE
from novrec.ranking.merchandising import Caps
from novrec.ranking.scores import Lists

IDS_AT_ONCE = 1_000_000  # of the longest ids, as many as one Arrow array can hold


def lists_tables(lists: RDD[tuple[UserBlock, Lists]], data: Dataset, kind: str) -> RDD[pa.Table]:
    ids = data.context.broadcast(data.catalogue.ids)
    return lists.flatMap(lambda pair: list_tables(pair[0].user_ids, pair[1], ids.value, kind))


def lists_schema(data: Dataset) -> StructType:
    ids = StructType().add("user_id", data.user_type).add("item_id", data.item_type)
    return (
        ids.add("rank", "integer")
        .add("score", "float")
        .add("source", "string")
        .add("because", ArrayType(data.item_type))
    )


def list_tables(user_ids: pa.Array, lists: Lists, ids: pa.Array, kind: str) -> Iterator[pa.Table]:
    """One block's lists in bounded tables, in the order of user and rank."""
    at_once = max(1, CHUNK_ROWS // lists.items.shape[1])
    for first in range(0, len(lists.users), at_once):
        rows, places = np.nonzero(lists.items[first : first + at_once] >= 0)
        rows += first
        reasons = None if lists.because is None else lists.because[rows, places]
        yield pa.table(
            {
                "user_id": _coded(lists.users[rows], user_ids),
                "item_id": _coded(lists.items[rows, places], ids),
                "rank": (places + 1).astype(np.int32),
                "score": lists.scores[rows, places],
                "source": _coded(lists.fallback[rows], pa.array([kind, "popular"])),
                "because": because_column(reasons, len(rows), ids),
            }
        )


def because_column(reasons: Ints | None, rows: int, ids: pa.Array) -> pa.Array:
    """From rows by REASONS. It is null if the model gives none."""
    if reasons is None:
        return pa.nulls(rows, pa.list_(pa.string()))
    offsets = offsets_of((reasons >= 0).sum(axis=1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, _coded(reasons[reasons >= 0], ids))


def similar_schema(data: Dataset) -> StructType:
    ids = StructType().add("item_id", data.item_type).add("similar_item_id", data.item_type)
    return ids.add("rank", "integer").add("score", "float")


def similar_table(related: Callable[[int], sparse.csr_array], data: Dataset, lists: ListSettings) -> pa.Table:
    """Each item's list of others, within the caps, and without the items that nobody may be offered.

    `related` gives items by items, with up to a number of entries in a row.
    """
    caps = Caps.of(data.catalogue, lists.cap)
    similar = related(lists.size * (SPARE if caps or not data.listable.all() else 1))
    rows = Rows(similar.indptr, similar.indices)
    order = np.argsort(sort_key(rows.owners, -similar.data, rows.items))
    rows, scores = rows.rearranged(rows.offsets, order), similar.data[order].astype(np.float32)
    kept = data.listable[rows.items]
    if caps:
        at = rows.owners, np.arange(len(kept)) - rows.offsets[rows.owners]
        padded = np.full((len(rows), rows.lengths.max()), -1, np.int32)
        padded[at] = np.where(kept, rows.items, -1)
        kept = caps.admit(padded, lists.size)[at]
    rows, scores = rows.keep(kept), scores[kept]
    ranks = (np.arange(len(scores)) - rows.offsets[rows.owners] + 1).astype(np.int32)
    first = ranks <= lists.size
    columns = [item_ids(data, rows.owners[first]), item_ids(data, rows.items[first]), ranks[first], scores[first]]
    return pa.table(columns, names=similar_schema(data).names)


def popular_table(data: Dataset, size: int, caps: Caps | None = None) -> pa.Table:
    """The best sellers that anyone may be offered."""
    scores = data.best_sellers.scores
    items = np.argsort(-scores, kind="stable")
    items = items[data.listable[items]]
    items = (items[caps.admit(items[None], size)[0]] if caps else items)[:size]
    ranks = np.arange(1, len(items) + 1, dtype=np.int32)
    return pa.table({"item_id": item_ids(data, items), "rank": ranks, "score": scores[items]})


def typed_ids(data: Dataset) -> pa.Array:
    """The catalogue's ids in their own type."""
    return data.catalogue.ids.cast(to_arrow_type(data.item_type))


def item_ids(data: Dataset, items: Ints) -> pa.ChunkedArray:
    ids = typed_ids(data)
    return pa.chunked_array([ids.take(part) for part in np.array_split(items, len(items) // IDS_AT_ONCE + 1)])


def _coded(places: Ints | Flags, values: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places.astype(np.int32), values)
