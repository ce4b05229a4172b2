"""Writing the tables of a run's folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import AccumulatorParam, StorageLevel
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import ArrayType, FloatType, StringType, StructType

from novrec.config import Config
from novrec.config.lists import MAIN
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import write_tables
from novrec.data.rows import sort_key
from novrec.kernels.sparse import strongest
from novrec.metrics.examples import best_examples, examples_in, titled
from novrec.models.base import Model
from novrec.models.baskets import bought_together
from novrec.ranking.merchandising import Caps
from novrec.ranking.rank import served_users
from novrec.ranking.scores import Scorer
from novrec.ranking.serving import Served, Serving, table_of
from novrec.ranking.similar import similar_schema, similar_tables
from novrec.ranking.tables import popular_table, typed_ids
from novrec.storage import Folder

PART = "part-0.parquet"
USERS_WORTH_A_TASK = 10_000  # about two seconds of the default model
# Later nights compare this run's lists with its best sellers, less those that each user had already seen.
BEST_SELLERS = "model/best_sellers.parquet"
MOST_SEEN_BEST_SELLERS = 2000


@dataclass(frozen=True)
class Ranked:
    rows: int  # of the main lists and the placements together
    users: dict[str, int]  # that each kind of list is for, by key, even if theirs came out empty
    examples: list[dict[str, Any]]  # a few users' lists, for the report


def write_lists(folder: Folder, model: Model, data: Dataset, serving: Serving) -> Ranked:
    """Rank once, and write every served user's main list and placements."""
    kind, notes = model.settings.kind, data.context.accumulator({}, _ByTask())
    shared, item_ids = data.context.broadcast(serving), data.context.broadcast(typed_ids(data))
    user_type, shares = to_arrow_type(data.user_type), shares_of_a_block(data)

    def of_block(share: int, pair: tuple[UserBlock, Scorer]) -> tuple[pa.Array, list[Served]]:
        block, scorer = pair
        served = shared.value.rank(block, scorer, np.array_split(served_users(block), shares)[share])
        rows, users = sum(int((each.lists.items >= 0).sum()) for each in served), Counter[str]()
        examples = []
        for _, of_arm in groupby(served, lambda each: each.arm):
            lists = {each.key: each.lists for each in of_arm}
            users.update({key: len(each.users) for key, each in lists.items()})
            examples += examples_in(block, {kind if key == MAIN else key: each for key, each in lists.items()})
        notes.add({block.index * shares + share: (rows, users, best_examples(examples))})
        return block.user_ids.cast(user_type), served

    def tables(name: str, ranked: tuple[pa.Array, list[Served]]) -> Iterator[pa.Table]:
        for each in ranked[1]:
            if table_of(each.key) == name:
                yield from each.tables(ranked[0], item_ids.value, kind)

    scorers = model.scorers(data)
    parts = [scorers.map(partial(of_block, share)) for share in range(shares)]
    ranked = data.context.union(parts) if shares > 1 else parts[0]
    if len(serving.tables) > 1:
        ranked.persist(StorageLevel.MEMORY_AND_DISK)
    for name in serving.tables:
        write_tables(data.spark, ranked.flatMap(partial(tables, name)), serving.schema(data), folder / name)
    ranked.unpersist()
    rows, users, examples = zip(*(note for _, note in sorted(notes.value.items())), strict=True)
    by_key = {key: sum(each[key] for each in users) for key in serving.policies}
    return Ranked(sum(rows), by_key, titled(chain(*examples), data.catalogue))


def shares_of_a_block(data: Dataset) -> int:
    """Among how many tasks each block's users are ranked, so that a cluster with more cores than blocks stays busy."""
    tasks = min(data.context.defaultParallelism, data.counts.served // USERS_WORTH_A_TASK)
    return max(1, tasks // data.blocks.getNumPartitions())


class _ByTask(AccumulatorParam):
    """Keyed by task, so that a retried task adds nothing."""

    def zero(self, value: dict[int, Any]) -> dict[int, Any]:
        return {}

    def addInPlace(self, some: dict[int, Any], others: dict[int, Any]) -> dict[int, Any]:
        return some | others


def write_item_lists(folder: Folder, model: Model, data: Dataset, config: Config) -> None:
    """The lists that are the same for everyone: similar items, those bought together, and the best sellers."""
    lists = config.lists
    related = {"similar_items": partial(model.similar, data)}
    if (config.interactions.basket or data.has_clock) and (together := bought_together(data)) is not None:
        related["bought_together"] = partial(strongest, together)
    for name, each in related.items():
        write_tables(data.spark, similar_tables(each, data, lists), similar_schema(data), folder / name)
    folder.write_table(f"popular/{PART}", popular_table(data, lists.size, Caps.of(data.catalogue, lists.cap)))
    if data.timed:
        folder.write_table(BEST_SELLERS, popular_table(data, lists.size + MOST_SEEN_BEST_SELLERS))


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
    if not folder.exists("model/items.parquet"):  # a run that trains has it with its model
        folder.write_table("model/items.parquet", data.catalogue.table)
