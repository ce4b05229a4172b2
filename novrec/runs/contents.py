"""Writing the tables of a run's folder."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import AccumulatorParam
from pyspark.sql.types import ArrayType, FloatType, StringType, StructType
from scipy import sparse

from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import write_tables
from novrec.data.rows import sort_key
from novrec.kernels.top import best
from novrec.metrics.examples import examples_in, titled
from novrec.models.base import Model
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import ranked
from novrec.ranking.scores import Lists
from novrec.ranking.tables import item_ids, lists_schema, lists_tables, similar_table
from novrec.storage import Folder

PART = "part-0.parquet"


def write_recommendations(folder: Folder, model: Model, data: Dataset, policy: ListPolicy) -> tuple[int, list[Any]]:
    """Rank and write every served user's list. Returns how many rows that made, and a few lists for the report."""
    kind, notes = model.settings.kind, data.context.accumulator({}, _ByBlock())

    def noted(block: UserBlock, lists: Lists) -> tuple[UserBlock, Lists]:
        notes.add({block.index: (int((lists.items >= 0).sum()), examples_in(block, {kind: lists}))})
        return block, lists

    lists = ranked(model.scorers(data), policy).map(lambda pair: noted(*pair))
    write_tables(data.spark, lists_tables(lists, data, kind), lists_schema(data), folder / "recommendations")
    rows, examples = zip(*(note for _, note in sorted(notes.value.items())), strict=True)
    return sum(rows), titled(chain(*examples), data.catalogue)


class _ByBlock(AccumulatorParam):
    """Keyed by block, so that a retried task adds nothing."""

    def zero(self, value: dict[int, Any]) -> dict[int, Any]:
        return {}

    def addInPlace(self, some: dict[int, Any], others: dict[int, Any]) -> dict[int, Any]:
        return some | others


def write_similar_items(folder: Folder, similar: sparse.csr_array, data: Dataset) -> None:
    folder.write_table(f"similar_items/{PART}", similar_table(similar, data))


def write_popular(folder: Folder, data: Dataset, policy: ListPolicy) -> None:
    """The list for visitors with no history."""
    items, scores = best(np.where(data.listable, policy.best_sellers.scores, -np.inf)[None], policy.size)
    listed = items >= 0
    ranks = np.arange(1, listed.sum() + 1, dtype=np.int32)
    columns = {"item_id": item_ids(data, items[listed]), "rank": ranks, "score": scores[listed]}
    folder.write_table(f"popular/{PART}", pa.table(columns))


def write_metrics(folder: Folder, means: Mapping[str, Mapping[str, float]]) -> None:
    """`means` is by model, then by metric."""
    rows = [{"model": name, "metric": k, "value": v} for name, each in means.items() for k, v in each.items()]
    schema = pa.schema({"model": pa.string(), "metric": pa.string(), "value": pa.float64()})
    folder.write_table(f"metrics/{PART}", pa.Table.from_pylist(rows, schema))


def write_histories(folder: Folder, data: Dataset) -> None:
    """What `show` needs, with ids as text: each user's likes with their counts, and the catalogue in its own order.

    Likes are in rising order of time, then of count, then of their item's likes.
    """
    shared = data.context.broadcast((data.catalogue.ids, data.counts.item_likes))

    def table(block: UserBlock) -> pa.Table:
        (ids, item_likes), likes = shared.value, block.likes
        counts = np.ones(len(likes.items), np.float32) if likes.counts is None else likes.counts
        times = [] if likes.last_times is None else [likes.last_times]
        order = np.argsort(sort_key(likes.owners, *times, counts, item_likes[likes.items]), kind="stable")
        columns = {"likes": pa.DictionaryArray.from_arrays(likes.items[order], ids), "counts": counts[order]}
        lists = {name: pa.ListArray.from_arrays(likes.offsets.astype(np.int32), each) for name, each in columns.items()}
        return pa.table({"user_id": block.user_ids, **lists})

    schema = StructType().add("user_id", "string").add("likes", ArrayType(StringType()))
    schema = schema.add("counts", ArrayType(FloatType()))
    write_tables(data.spark, data.blocks.map(table), schema, folder / "model/histories")
    folder.write_table("model/items.parquet", data.catalogue.table)
