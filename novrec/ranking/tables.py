"""Lists as rows, with the user's own ids."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import ArrayType, StructType
from scipy import sparse

from novrec.arrays import Flags, Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import CHUNK_ROWS
from novrec.data.rows import Rows, offsets_of
from novrec.ranking.scores import Lists

IDS_AT_ONCE = 1_000_000  # of the longest ids, as many as one Arrow array can hold


def lists_tables(lists: RDD[tuple[UserBlock, Lists]], data: Dataset, kind: str) -> RDD[pa.Table]:
    ids = data.context.broadcast(data.catalogue.ids)
    return lists.flatMap(lambda pair: list_tables(*pair, ids.value, kind))


def lists_schema(data: Dataset) -> StructType:
    ids = StructType().add("user_id", data.user_type).add("item_id", data.item_type)
    return (
        ids.add("rank", "integer")
        .add("score", "float")
        .add("source", "string")
        .add("because", ArrayType(data.item_type))
    )


def list_tables(block: UserBlock, lists: Lists, ids: pa.Array, kind: str) -> Iterator[pa.Table]:
    """One block's lists in bounded tables, in the order of user and rank."""
    at_once = max(1, CHUNK_ROWS // lists.items.shape[1])
    for first in range(0, len(lists.users), at_once):
        rows, places = np.nonzero(lists.items[first : first + at_once] >= 0)
        rows += first
        because = pa.nulls(len(rows), pa.list_(pa.string()))
        if lists.because is not None:
            reasons = lists.because[rows, places]
            offsets = offsets_of((reasons >= 0).sum(axis=1)).astype(np.int32)
            because = pa.ListArray.from_arrays(offsets, _coded(reasons[reasons >= 0], ids))
        yield pa.table(
            {
                "user_id": _coded(lists.users[rows], block.user_ids),
                "item_id": _coded(lists.items[rows, places], ids),
                "rank": (places + 1).astype(np.int32),
                "score": lists.scores[rows, places],
                "source": _coded(lists.fallback[rows], pa.array([kind, "popular"])),
                "because": because,
            }
        )


def similar_schema(data: Dataset) -> StructType:
    ids = StructType().add("item_id", data.item_type).add("similar_item_id", data.item_type)
    return ids.add("rank", "integer").add("score", "float")


def similar_table(similar: sparse.csr_array, data: Dataset) -> pa.Table:
    """Items that nobody may be offered are left out."""
    kept = data.listable[similar.indices]
    rows, scores = Rows(similar.indptr, similar.indices).keep(kept), similar.data[kept].astype(np.float32)
    owners = rows.owners
    order = np.lexsort((rows.items, -scores, owners))
    ranks = (np.arange(len(order)) - rows.offsets[owners] + 1).astype(np.int32)
    columns = [item_ids(data, owners), item_ids(data, rows.items[order]), ranks, scores[order]]
    return pa.table(columns, names=similar_schema(data).names)


def item_ids(data: Dataset, items: Ints) -> pa.ChunkedArray:
    """The items' ids in their own type."""
    ids = data.catalogue.ids.cast(to_arrow_type(data.item_type))
    return pa.chunked_array([ids.take(part) for part in np.array_split(items, len(items) // IDS_AT_ONCE + 1)])


def _coded(places: Ints | Flags, values: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places.astype(np.int32), values)
