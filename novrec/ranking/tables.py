"""Lists as rows, with the user's own ids."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import ArrayType, StructType

from novrec.arrays import Flags, Ints
from novrec.data.dataset import Dataset
from novrec.data.exchange import CHUNK_ROWS
from novrec.data.rows import offsets_of
from novrec.ranking.merchandising import Caps
from novrec.ranking.scores import Lists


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


def popular_table(data: Dataset, size: int, caps: Caps | None = None) -> pa.Table:
    """The best sellers that anyone may be offered."""
    scores = data.best_sellers.scores
    items = np.argsort(-scores, kind="stable")
    items = items[data.listable[items]]
    items = (items[caps.admit(items[None], size)[0]] if caps else items)[:size]
    ranks = np.arange(1, len(items) + 1, dtype=np.int32)
    ids = data.catalogue.ids.take(items).cast(to_arrow_type(data.item_type))
    return pa.table({"item_id": ids, "rank": ranks, "score": scores[items]})


def typed_ids(data: Dataset) -> pa.Array:
    """The catalogue's ids in their own type."""
    return data.catalogue.ids.cast(to_arrow_type(data.item_type))


def _coded(places: Ints | Flags, values: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places.astype(np.int32), values)
