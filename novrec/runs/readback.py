"""The written lists, read back as a consumer would: counts for the gate, and a sample to compare with other runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from novrec.data.exchange import added_up, coded, read_tables
from novrec.data.hashing import id_keys
from novrec.storage import Folder

SAMPLED_USERS = 2_000  # the share of changed items then has a standard error of about one point at most
COLUMNS = ["user_id", "item_id", "rank", "score", "source"]

_ITEMS = pa.schema({"item_id": pa.string(), "lists": pa.int64()})
_SAMPLE = pa.schema({"key": pa.uint64(), "item_id": pa.string()})


@dataclass(frozen=True)
class ReadBack:
    rows: int = 0
    broken_rows: int = 0
    users: int = 0
    users_with_fallback: int = 0
    items: pa.Table = field(default_factory=_ITEMS.empty_table)  # how many lists have each
    sample: pa.Table = field(default_factory=_SAMPLE.empty_table)  # the lists of the users with the lowest keys

    @classmethod
    def of(cls, part: pa.Table) -> ReadBack:
        """From some rows of the lists, whose ids are dictionaries of text."""
        sound = part.filter(pc.is_finite(part["score"])).drop_null()
        if not len(sound):
            return cls(len(part), len(part))
        firsts = sound["source"].filter(pc.equal(sound["rank"], 1))
        (user_ids, users), (item_ids, items) = coded(sound, "user_id"), coded(sound, "item_id")
        keys, times_listed = id_keys(user_ids), np.bincount(items, minlength=len(item_ids))
        sampled = np.flatnonzero((keys <= np.sort(keys)[:SAMPLED_USERS][-1])[users])
        return cls(
            len(part),
            len(part) - len(sound),
            len(firsts),
            pc.sum(pc.equal(firsts, "popular"), min_count=0).as_py(),
            pa.table({"item_id": item_ids, "lists": times_listed}).filter(times_listed > 0),
            pa.table({"key": keys[users[sampled]], "item_id": item_ids.take(items[sampled])}),
        )

    def __add__(self, other: ReadBack) -> ReadBack:
        items = pa.concat_tables([self.items, other.items]).group_by("item_id").aggregate([("lists", "sum")])
        sample = pa.concat_tables([self.sample, other.sample])
        return ReadBack(
            self.rows + other.rows,
            self.broken_rows + other.broken_rows,
            self.users + other.users,
            self.users_with_fallback + other.users_with_fallback,
            items.rename_columns(self.items.column_names),
            sample.filter(pc.is_in(sample["key"], pc.unique(sample["key"]).sort()[:SAMPLED_USERS])),
        )


def read_back(spark: SparkSession, lists: Folder) -> ReadBack:
    parts = read_tables(spark, lists, COLUMNS).mapPartitions(lambda some: [sum(map(ReadBack.of, some), ReadBack())])
    return added_up(parts, add)


def change(sample: pa.Table, earlier: pa.Table) -> float | None:
    """The share of listed items that are new to their list, among the sampled users that both runs served."""
    shared = sample.filter(pc.is_in(sample["key"], earlier["key"].combine_chunks()))
    if not len(shared):
        return None
    return len(shared.join(earlier, ["key", "item_id"], join_type="left anti")) / len(shared)
