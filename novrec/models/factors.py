"""User and item factors: the state of a matrix factorisation, and its form on disk."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql.types import ArrayType, FloatType, LongType, StringType, StructField, StructType
from scipy import sparse

from novrec.arrays import Flags, Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.catalogue import positions_in
from novrec.data.dataset import Dataset
from novrec.data.exchange import chunks_of, coded, gathered, paired, split_by_block, write_tables
from novrec.models.base import Memory
from novrec.ranking.dense import FactorScorer
from novrec.storage import Folder

_USERS = StructType(
    [
        StructField("user_id", StringType()),
        StructField("factors", ArrayType(FloatType())),
        StructField("history_key", LongType()),
    ]
)


@dataclass(frozen=True)
class Factors:
    users: RDD[Floats]  # one matrix for each block of the dataset
    items: Floats

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, FactorScorer]]:
        items = data.context.broadcast(self.items)
        return paired(data.blocks, self.users).mapValues(lambda users: FactorScorer(users, items.value))

    def save(self, folder: Folder, data: Dataset) -> None:
        item_keys = data.context.broadcast(data.catalogue.keys)

        def table(block: UserBlock, factors: Floats) -> pa.Table:
            columns = [block.user_ids, as_lists(factors), _history_keys(block, item_keys.value)]
            return pa.table(columns, names=_USERS.names)

        tables = paired(data.blocks, self.users).map(lambda pair: table(*pair))
        write_tables(data.spark, tables, _USERS, folder / "user_factors")
        save_items(folder, self.items)


def factors_memory(items: int, factors: int) -> Memory:
    return Memory(shared=4 * factors * items, per_user=4 * factors, largest_result=4 * factors * items)


def save_items(folder: Folder, item_factors: Floats) -> None:
    folder.write_table("item_factors.parquet", pa.table({"factors": as_lists(item_factors)}))


def load_items(folder: Folder, renumbering: sparse.csr_array) -> Floats:
    return renumbering @ _as_matrix(folder.read_table("item_factors.parquet")["factors"])


def load_factors(
    folder: Folder, data: Dataset, renumbering: sparse.csr_array
) -> tuple[RDD[tuple[UserBlock, Floats, Flags]], Floats]:
    """Each of today's blocks with its users' saved factors and which of them are stale, and the item factors.

    A user is stale if their likes have changed since. Users and items that were not there have zeros.
    """
    items = load_items(folder, renumbering)
    blocks, width = data.blocks.getNumPartitions(), items.shape[1]
    item_keys = data.context.broadcast(data.catalogue.keys)
    chunks = chunks_of(data.spark.read.schema(_USERS).parquet((folder / "user_factors").pattern))

    def aligned(block: UserBlock, tables: list[pa.Table]) -> tuple[UserBlock, Floats, Flags]:
        factors, stale = np.zeros((len(block), width), np.float32), np.ones(len(block), bool)
        keys = _history_keys(block, item_keys.value)
        for table in tables:
            ids, places = coded(table, "user_id")
            users = positions_in(block.user_ids, ids)[places]
            stayed = users >= 0
            factors[users[stayed]] = _as_matrix(table["factors"])[stayed]
            stale[users[stayed]] = keys[users[stayed]] != table["history_key"].to_numpy()[stayed]
        return block, factors, stale

    saved = gathered(chunks.flatMap(lambda chunk: split_by_block(chunk, blocks)), blocks)
    return paired(data.blocks, saved).map(lambda pair: aligned(*pair)), items


def _history_keys(block: UserBlock, item_keys: Ints) -> Ints:
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(item_keys[block.likes.items])])
    return np.diff(sums[block.likes.offsets]).view(np.int64)


def as_lists(matrix: Floats) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1], matrix.ravel())


def _as_matrix(lists: pa.ChunkedArray) -> Floats:
    return pc.list_flatten(lists).to_numpy().reshape(len(lists), -1)
