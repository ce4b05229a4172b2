"""Lists and scores for the users that a caller names. Each id goes to the block that has that user, or would have."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD, Broadcast
from pyspark.sql import DataFrame

from novrec.arrays import Ints
from novrec.data.block import UserBlock
from novrec.data.catalogue import positions_in
from novrec.data.dataset import Dataset
from novrec.data.exchange import chunks_of, gathered, homes_of, paired, split_by_block
from novrec.data.rows import Rows
from novrec.models.base import Model
from novrec.ranking.given import scores_of
from novrec.ranking.rank import served_users
from novrec.ranking.scores import Scorer
from novrec.ranking.serving import Serving
from novrec.ranking.tables import because_column

Scorers = RDD[tuple[UserBlock, Scorer]]


@dataclass(frozen=True)
class Request:
    """What one call asks of each block. Its methods run on the executors, and take and give ids as text."""

    shared: Broadcast[tuple[Serving, pa.Array]]  # with the catalogue's ids. Every call has the same, so workers keep it
    kind: str  # of the model
    table: str  # which lists: the main ones, or a placement's
    size: int | None = None

    def all_lists(self, block: UserBlock, scorer: Scorer) -> Iterator[pa.Table]:
        return self._lists(block, scorer, served_users(block))

    def lists(self, block: UserBlock, scorer: Scorer, ids: pa.Array) -> Iterator[pa.Table]:
        for part, users in block.found(ids):
            yield from self._lists(part, scorer, users)

    def asked_lists(self, block: UserBlock, scorer: Scorer) -> Iterator[pa.Table]:
        """For a block of `with_rows`."""
        return self.lists(block, scorer, pc.unique(_asked(block, "user_id")))

    def asked_scores(self, block: UserBlock, scorer: Scorer) -> Iterator[pa.Table]:
        """For a block of `with_rows`: a row for each distinct pair whose item is in the catalogue."""
        serving, item_ids, askers = self._serving, self.shared.value[1], _asked(block, "user_id")
        ids, items = pc.unique(askers), positions_in(item_ids, _asked(block, "item_id"))
        wanted = Rows.grouped(positions_in(ids, askers)[items >= 0], items[items >= 0], len(ids))
        for part, everyone in block.found(ids):
            for _, users, policies in serving.by_arm(part, everyone):
                [policy], user_ids = policies.values(), part.user_ids.take(users)
                rows = wanted.take(positions_in(ids, user_ids))
                scores, reasons = scores_of(part, scorer, users, rows, policy)
                pairs = {"user_id": user_ids.take(rows.owners), "item_id": item_ids.take(rows.items)}
                yield pa.table({**pairs, "score": scores, "because": because_column(reasons, len(scores), item_ids)})

    def _lists(self, block: UserBlock, scorer: Scorer, users: Ints) -> Iterator[pa.Table]:
        for served in self._serving.rank(block, scorer, users):
            yield from served.tables(block.user_ids, self.shared.value[1], self.kind)

    @property
    def _serving(self) -> Serving:
        serving = self.shared.value[0].only(self.table)
        sized = {key: replace(policy, size=self.size or policy.size) for key, policy in serving.policies.items()}
        return replace(serving, policies=sized)


def lists_now(scorers: Scorers, request: Request, ids: pa.Array, schema: pa.Schema) -> pa.Table:
    """A few users' lists, in the order of their ids, from one job on their blocks alone."""
    homes = homes_of(ids, scorers.getNumPartitions())

    def lists(only: Iterable[tuple[UserBlock, Scorer]]) -> list[pa.Table]:
        [(block, scorer)] = only
        return [table.cast(schema) for table in request.lists(block, scorer, ids.filter(homes == block.index))]

    tables = scorers.context.runJob(scorers, lists, np.unique(homes).tolist()) if len(ids) else []
    table = pa.concat_tables([schema.empty_table(), *tables])
    return table.take(np.argsort(positions_in(ids, table["user_id"].cast(pa.string())), kind="stable"))


@dataclass(frozen=True)
class _AskedBlock(UserBlock):
    rows: Sequence[pa.Table] = ()


def with_rows(model: Model, data: Dataset, rows: DataFrame) -> Scorers:
    """The scorers, with blocks that carry their users' rows. A scorer cannot be sent to its rows, being a closure."""
    count = data.blocks.getNumPartitions()
    parts = gathered(chunks_of(rows.dropna()).flatMap(lambda chunk: split_by_block(chunk, count)), count)
    asked = copy.copy(data)  # unlike `replace`, this keeps the counts that the dataset has already made
    vars(asked)["blocks"] = paired(data.blocks, parts).map(lambda pair: _AskedBlock(**vars(pair[0]), rows=pair[1]))
    return model.scorers(asked)


def _asked(block: UserBlock, column: str) -> pa.ChunkedArray:
    parts = [part for table in cast(_AskedBlock, block).rows for part in table[column].cast(pa.string()).chunks]
    return pa.chunked_array(parts, pa.string())
