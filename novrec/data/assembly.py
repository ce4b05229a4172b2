"""Building one user block from the rows that the shuffle brought it. Their order makes no difference."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novrec.arrays import Ints
from novrec.data.block import Restriction, UserBlock
from novrec.data.catalogue import positions_in
from novrec.data.events import Events, Likes
from novrec.data.exchange import coded
from novrec.data.hashing import id_keys
from novrec.data.rows import Rows

Part = tuple[str, pa.Table]
"""Rows of one input, by its name. `item_id` holds catalogue positions by now, and -1 for an unknown item."""

EVENT_COLUMNS = {"time": "times", "event": "kinds", "basket": "baskets", "liked": "liked", "count": "counts"}


@dataclass(frozen=True)
class SharedRestriction:
    """An allow or deny list with a row for each segment of the users."""

    items: Rows
    segments: pa.Array


@dataclass(frozen=True)
class Plan:
    """What a block needs to know besides its rows."""

    columns: Mapping[str, np.dtype]  # those of EVENT_COLUMNS that the log has
    repeats: bool  # whether lists may hold seen items
    goal_kinds: int = 1
    start: float = -math.inf  # earlier events were seen, but are not learned from
    end: float = math.inf  # events from here on are the test
    has_users: bool = False
    # The allow and deny lists, by key. None stands for one with rows for each user.
    rules: Mapping[str, SharedRestriction | None] = field(default_factory=dict)
    segments: pa.Array | None = None
    keeps_absent: bool = False  # whether to make `UserBlock.absent`


def assemble(index: int, parts: list[Part], plan: Plan) -> UserBlock:
    rows = _ShuffledRows(parts, plan.keeps_absent)
    ids, log = rows.user_ids, rows.events("interactions", plan)
    older = Events.empty(len(ids))
    if plan.start > -math.inf:
        early = log.before(plan.start)
        older, log = log.keep(early & (log.items >= 0)).goals, log.keep(~early)
    history, test = log, rows.events("test", plan)
    if plan.end < math.inf:
        before = log.before(plan.end)
        history, test = log.keep(before), log.keep(~before)
    served = np.bincount(rows.users("users"), minlength=len(ids)) > 0 if plan.has_users else history.lengths > 0
    block = UserBlock(
        index,
        ids,
        id_keys(ids),
        history,
        history.likes(),
        older,
        Likes.empty(len(ids)),
        served,
        {key: rows.restriction(key, plan) for key in plan.rules},
        None if plan.segments is None else rows.segments("segments", plan.segments),
    ).parted(history, test, plan.repeats)
    present = served | (history.lengths > 0) | (block.held_out.lengths > 0)
    if plan.keeps_absent:
        return replace(block.take(np.flatnonzero(present)), absent=block.take(np.flatnonzero(~present)))
    return block if present.all() else block.take(np.flatnonzero(present))


class _ShuffledRows:
    """The rows of every input for the users of one block."""

    def __init__(self, parts: list[Part], everyone: bool) -> None:
        """With `everyone`, it also has the users that only an allow or deny list names, and one whose id is empty."""
        self._tables = defaultdict(list)
        for name, table in parts:
            self._tables[name].append(table)
        names = list(self._tables) if everyone else ("interactions", "test", "users")
        members = [coded(table, "user_id")[0] for name in names for table in self._tables[name]]
        self.user_ids = pc.unique(pa.chunked_array(members + [pa.array([""])] * everyone, "string")).sort()

    def users(self, name: str) -> Ints:
        """The user of each row of an input, or -1 for one who is not in the block."""
        codes = (coded(table, "user_id") for table in self._tables[name])
        return np.concatenate([np.empty(0, np.int32), *(positions_in(self.user_ids, own)[at] for own, at in codes)])

    def column(self, name: str, column: str, kind: np.dtype | type) -> np.ndarray:
        return np.concatenate([np.empty(0, kind), *(table[column].to_numpy() for table in self._tables[name])])

    def events(self, name: str, plan: Plan) -> Events:
        """A test table may lack any of the log's optional columns."""
        columns = {
            EVENT_COLUMNS[column]: self.column(name, column, kind)
            for column, kind in plan.columns.items()
            if all(column in table.column_names for table in self._tables[name])
        }
        items = self.column(name, "item_id", np.int32)
        return Events.gathered(self.users(name), items, len(self.user_ids), plan.goal_kinds, **columns)

    def segments(self, name: str, known: pa.Array) -> Ints:
        """Each user's position among the known segments, or -1."""
        users, found = self.users(name), np.full(len(self.user_ids), -1, np.int32)
        segments = positions_in(known, pa.array(self.column(name, "segment", object), pa.string()))
        np.maximum.at(found, users[users >= 0], segments[users >= 0])
        return found

    def restriction(self, name: str, plan: Plan) -> Restriction:
        count = len(self.user_ids)
        if shared := plan.rules[name]:
            return Restriction(self.segments(name, shared.segments), shared.items)
        users, items, groups = self.users(name), self.column(name, "item_id", np.int32), np.full(count, -1, np.int32)
        groups[users[users >= 0]] = users[users >= 0]
        known = (users >= 0) & (items >= 0)
        return Restriction(groups, Rows.grouped(users[known], items[known], count))
