"""Lists that another system made, brought into the user blocks as a rival."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame

from novrec.arrays import Floats, Ints
from novrec.data.block import UserBlock
from novrec.data.catalogue import positions_in
from novrec.data.dataset import Dataset
from novrec.data.exchange import coded, gathered, paired, split_by_block
from novrec.data.scan import Scan
from novrec.errors import InputError
from novrec.inputs import Reader, check_ids_match
from novrec.metrics.definitions import hits
from novrec.metrics.measure import summed
from novrec.progress import log
from novrec.ranking.scores import Lists

Faults = dict[str, int]


def given_lists(reader: Reader) -> dict[str, DataFrame]:
    """The checked rows of each `[[compare]]` table's `lists`, by its name."""
    given = {}
    for number, rival in enumerate(reader.config.compare):
        if rival.lists:
            key = f"compare.{number}.lists"
            given[rival.name] = reader.lists(key, rival.lists)
            scan = Scan.of(given[rival.name], reader.origins[key])  # a fault is found before any training
            scan.cached.unpersist()
            reader.skipped |= {key: scan.summary.report} if scan.summary.problems else {}
    return given


def outside_lists(
    name: str, frame: DataFrame, data: Dataset, users: Callable[[UserBlock], Ints], size: int
) -> tuple[RDD[tuple[UserBlock, Lists]], Faults]:
    """`frame` has user_id, item_id and rank. Its lists are judged as they are, and what they waste is counted."""
    scan, count = Scan.of(frame), data.blocks.getNumPartitions()
    check_ids_match("the catalogue", data.catalogue.ids, f"the lists of {name}", scan.summary.items)
    item_ids = data.context.broadcast(data.catalogue.ids)
    rows = gathered(scan.chunks.flatMap(lambda chunk: split_by_block(chunk, count)), count)
    placed = paired(data.blocks, rows).map(lambda pair: _placed(*pair, item_ids.value, users(pair[0]), size))
    faults = summed(placed.map(lambda each: each[2]))
    scan.cached.unpersist()
    if faults["test users without a list"] == data.counts.measurable:
        raise InputError(
            f"The lists of {name} are for none of the test users; theirs are such as "
            f"{scan.summary.some_users[:3].to_pylist()}.\nSpell user ids as the interactions do."
        )
    if found := [f"{fault}: {number:,}" for fault, number in faults.items() if number]:
        log.warning("In the lists of %r, %s", name, "; ".join(found))
    return placed.map(lambda each: each[:2]), faults


def in_rank_order(rows: Ints, items: Ints, ranks: Floats, shape: tuple[int, int]) -> tuple[Ints, Faults]:
    """Each row's first items. An unknown item (-1) or a repeat keeps its place, where it is a miss."""
    order = np.lexsort((items, ranks, rows))
    rows, items = rows[order], items[order]
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    fits = places < shape[1]
    rows, items, places = rows[fits], items[fits], places[fits]
    known = np.flatnonzero(items >= 0)
    kept = known[np.unique(rows[known].astype(np.int64) << 32 | items[known], return_index=True)[1]]
    listed = np.full(shape, -1, np.int32)
    listed[rows[kept], places[kept]] = items[kept]
    return listed, {"unknown items": len(items) - len(known), "repeated items": len(known) - len(kept)}


def _placed(
    block: UserBlock, tables: list[pa.Table], item_ids: pa.Array, users: Ints, size: int
) -> tuple[UserBlock, Lists, Faults]:
    def positions(name: str, known: pa.Array) -> Ints:
        codes = (coded(table, name) for table in tables)
        return np.concatenate([np.empty(0, np.int32), *(positions_in(known, ids)[places] for ids, places in codes)])

    rows, items = positions("user_id", block.user_ids.take(users)), positions("item_id", item_ids)
    ranks, ours = np.concatenate([np.empty(0), *(table["rank"].to_numpy() for table in tables)]), rows >= 0
    listed, faults = in_rank_order(rows[ours], items[ours], ranks[ours], (len(users), size))
    faults["items from the history"] = int(hits(listed, block.likes.take(users)).sum())
    faults["test users without a list"] = len(np.setdiff1d(block.measurable, users[rows[ours]]))
    scores = np.tile(1 / np.arange(1, size + 1, dtype=np.float32), (len(users), 1))
    return block, Lists(users, listed, scores, np.zeros(len(users), bool)), faults
