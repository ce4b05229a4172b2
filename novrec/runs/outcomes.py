"""What really happened: the kept runs' lists, scored on the executors against the events that have come since."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa

from novrec.arrays import Flags, Ints
from novrec.config.lists import MAIN
from novrec.config.secrets import redacted
from novrec.data.block import UserBlock
from novrec.data.catalogue import positions_in
from novrec.data.dataset import Dataset
from novrec.data.exchange import added_up, coded, gathered, paired, read_tables, replaced, split_by_block
from novrec.data.hashing import id_keys
from novrec.data.timeline import DAY
from novrec.manifest import Outcomes
from novrec.metrics.measure import summed
from novrec.metrics.moments import Moments
from novrec.metrics.outcomes import Aftermath, figures_of, goal_events, goals_after
from novrec.progress import log, step
from novrec.ranking.arms import arms_of
from novrec.ranking.serving import RECOMMENDATIONS, table_of
from novrec.runs.contents import BEST_SELLERS
from novrec.runs.folders import Run, list_settings
from novrec.text import first_line

ACTIVITY_FLAGS = 1 << 24  # 2 MB. With more active users than this, more rows are shuffled, and the result is the same

Sums = dict[tuple[str, str, str], Moments]
"""By run id, the key of a kind of list, and metric."""


@dataclass(frozen=True)
class Earlier:
    """What the executors need to know of an earlier run."""

    run_id: str
    since: float  # the time of the last event that it knew
    lists: dict[str, tuple[int, bool]]  # by key: the size, and whether seen items may be listed
    shares: dict[str, float]  # of its arms
    best_sellers: Ints

    @classmethod
    def of(cls, run: Run, data: Dataset) -> Earlier | None:
        """None unless readers got its lists, and tonight's log goes on after its own."""
        if not (run.finished and run.has_lists and run.outcome in ("published", "withdrawn")):
            return None
        state, config = run.manifest["log"], run.manifest["config"]
        if not state["latest_event"]:
            return None
        since = min(datetime.fromisoformat(state["latest_event"]).timestamp(), state.get("end") or np.inf)
        stored = next(filter(None, map(run.table_if_whole, (BEST_SELLERS, "popular"))), None)
        if stored is None or since >= data.counts.timeline.end:
            return None
        best_sellers = data.catalogue.positions(stored.sort_by("rank")["item_id"].cast(pa.string()))
        lists = {key: (each["size"], not each.get("exclude_seen")) for key, each in list_settings(config).items()}
        shares = {name: arm["share"] for name, arm in config.get("arms", {}).items()}
        return cls(run.id, since, lists, shares, best_sellers)

    @property
    def tables(self) -> list[str]:
        return list(dict.fromkeys(map(table_of, self.lists)))


@step("Scoring earlier lists")
def outcomes_of(runs: Sequence[Run], data: Dataset) -> list[Outcomes]:
    """Oldest first. It takes a log with times, to tell which events came after a run."""
    scored = {run: earlier for run in runs if data.timed and (earlier := Earlier.of(run, data))}
    sums = _sums_if_readable(scored, data) if scored else {}
    found = (_outcomes(run, earlier, sums, data) for run, earlier in scored.items())
    return [each for each in found if any(row.get("goal_events_per_user") for row in each["lists"].values())]


def outcomes_table(outcomes: Sequence[Outcomes]) -> pa.Table:
    """A placement's metrics have its key before their names, so that a run, an arm and a metric name one row."""
    rows = []
    for each in outcomes:
        for key, figures in each["lists"].items():
            arm = key.removeprefix("arms.") if key.startswith("arms.") else None
            prefix = "" if table_of(key) == RECOMMENDATIONS else f"{key}."
            rows += [(each["run_id"], arm, prefix + name, value) for name, value in figures.items()]
    schema = pa.schema({"run_id": pa.string(), "arm": pa.string(), "metric": pa.string(), "value": pa.float64()})
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def _outcomes(run: Run, earlier: Earlier, sums: Sums, data: Dataset) -> Outcomes:
    by_key: dict[str, dict[str, Moments]] = defaultdict(dict)
    for (run_id, key, metric), moments in sums.items():
        if run_id == run.id:
            by_key[key][metric] = moments
    counts = run.manifest["counts"]
    users = counts.get("users_by_list") or {MAIN: counts["users_served"]}
    control = "control" if "control" in earlier.shares else next(iter(earlier.shares), None)
    lists = {}
    for key in filter(by_key.__contains__, earlier.lists):
        is_compared = key.startswith("arms.") and key != f"arms.{control}"
        yardstick = goal_events(by_key[f"arms.{control}"], users[f"arms.{control}"]) if is_compared else None
        lists[key] = figures_of(by_key[key], users[key], yardstick)
    days = (data.counts.timeline.end - earlier.since) / DAY if data.has_clock else None
    return {"run_id": run.id, "night": run.manifest["night"], "days": days, "control": control, "lists": lists}


def _sums_if_readable(runs: dict[Run, Earlier], data: Dataset) -> Sums:
    """An earlier run's damaged lists must not fail tonight's, nor hide the outcomes of the other runs."""
    try:
        return _sums(runs, data)
    except Exception as error:  # Spark wraps the cause
        if len(runs) > 1:
            apart = (_sums_if_readable({run: earlier}, data) for run, earlier in runs.items())
            return {key: moments for sums in apart for key, moments in sums.items()}
        cause = first_line(redacted(error))
        log.warning("The lists of run %s cannot be read, so they are not scored: %s", next(iter(runs)).id, cause)
        return {}


def _sums(runs: dict[Run, Earlier], data: Dataset) -> Sums:
    first, blocks = min(each.since for each in runs.values()), data.blocks.getNumPartitions()
    active = added_up(data.blocks.map(partial(_active, first)), np.bitwise_or)
    shared = data.context.broadcast((list(runs.values()), active, data.catalogue.ids))

    def parts(name: tuple[str, str], chunk: pa.Table) -> Iterator[tuple[int, tuple[tuple[str, str], pa.Table]]]:
        """Only the lists of users who came back are shuffled."""
        _, active, catalogue = shared.value
        user_ids, users = coded(chunk, "user_id")
        flags = id_keys(user_ids) % np.uint64(ACTIVITY_FLAGS)
        chunk = chunk.filter((active[flags >> np.uint64(3)] >> (flags & np.uint64(7)) & 1).astype(bool)[users])
        if len(chunk):
            item_ids, items = coded(chunk, "item_id")
            chunk = replaced(chunk, "item_id", pa.array(positions_in(catalogue, item_ids)[items]))
            yield from ((block, (name, table)) for block, table in split_by_block(chunk, blocks))

    def of_block(block: UserBlock, received: list[tuple[tuple[str, str], pa.Table]]) -> Sums:
        recent = block.take(np.flatnonzero(goals_after(block.events, first).lengths))
        return {key: each for earlier in shared.value[0] for key, each in block_sums(recent, earlier, received)}

    rows = [
        read_tables(data.spark, run.folder / table, ["user_id", "item_id", "rank"]).flatMap(
            partial(parts, (run.id, table))
        )
        for run, earlier in runs.items()
        for table in earlier.tables
    ]
    sums = summed(paired(data.blocks, gathered(data.context.union(rows), blocks)).map(lambda pair: of_block(*pair)))
    shared.destroy()
    return sums


def block_sums(
    block: UserBlock, earlier: Earlier, received: list[tuple[tuple[str, str], pa.Table]]
) -> Iterator[tuple[tuple[str, str, str], Moments]]:
    """`received` has rows of lists for the block's users, each table with its run's id and its name."""
    after = Aftermath.of(block, earlier.since)
    users = after.block
    arms = arms_of(users.keys, earlier.shares) if earlier.shares else None
    for key, (size, repeats) in earlier.lists.items():
        lists, listed = np.full((len(users), size), -1, np.int32), np.zeros(len(users), bool)
        in_arm: Flags = np.ones(len(users), bool)
        if key.startswith("arms."):
            in_arm &= arms == list(earlier.shares).index(key.removeprefix("arms."))
        for table in (table for name, table in received if name == (earlier.run_id, table_of(key))):
            ids, places = coded(table, "user_id")
            owners = positions_in(users.user_ids, ids)[places]
            rows = np.flatnonzero(np.append(in_arm, False)[owners])
            lists[owners[rows], table["rank"].to_numpy()[rows] - 1] = table["item_id"].to_numpy()[rows]
            listed[owners[rows]] = True
        # A user whose list came out empty was in the arm all the same.
        members = listed | (in_arm & after.known & users.served)
        for metric, moments in after.sums(members, lists, repeats, earlier.best_sellers).items():
            yield (earlier.run_id, key, metric), moments


def _active(since: float, block: UserBlock) -> np.ndarray:
    """Packed flags, by a hash of the id: who has had a goal event since."""
    flags = np.zeros(ACTIVITY_FLAGS, bool)
    flags[block.keys[goals_after(block.events, since).lengths > 0] % np.uint64(ACTIVITY_FLAGS)] = True
    return np.packbits(flags, bitorder="little")
