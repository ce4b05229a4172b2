"""Lists as rows, with the user's own ids."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, StructType

from novrec.arrays import Ints
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import CHUNK_ROWS, frame_of
from novrec.data.rows import offsets_of
from novrec.ranking.scores import Lists


def lists_frame(lists: RDD[tuple[UserBlock, Lists]], data: Dataset, kind: str) -> DataFrame:
    """user_id, item_id, rank, score, source, because."""
    item_ids = data.context.broadcast(data.catalogue.ids)
    tables = lists.flatMap(lambda pair: list_tables(*pair, item_ids.value, kind))
    return frame_of(data.spark, tables, lists_schema(data))


def lists_schema(data: Dataset) -> StructType:
    ids = StructType().add("user_id", data.user_type).add("item_id", data.item_type)
    return (
        ids.add("rank", "integer")
        .add("score", "float")
        .add("source", "string")
        .add("because", ArrayType(data.item_type))
    )


def list_tables(block: UserBlock, lists: Lists, item_ids: pa.Array, kind: str) -> Iterator[pa.Table]:
    """One block's lists in bounded tables, in the order of user and rank."""
    at_once = max(1, CHUNK_ROWS // lists.items.shape[1])
    for first in range(0, len(lists.users), at_once):
        rows, places = np.nonzero(lists.items[first : first + at_once] >= 0)
        rows += first
        because = pa.nulls(len(rows), pa.list_(pa.string()))
        if lists.because is not None:
            reasons = lists.because[rows, places]
            offsets = offsets_of((reasons >= 0).sum(axis=1)).astype(np.int32)
            because = pa.ListArray.from_arrays(offsets, _coded(reasons[reasons >= 0], item_ids))
        yield pa.table(
            {
                "user_id": _coded(lists.users[rows], block.user_ids),
                "item_id": _coded(lists.items[rows, places], item_ids),
                "rank": (places + 1).astype(np.int32),
                "score": lists.scores[rows, places],
                "source": _coded(lists.fallback[rows], pa.array([kind, "popular"])),
                "because": because,
            }
        )


def _coded(places: Ints, values: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places.astype(np.int32), values)
