"""From inputs to a dataset: one pass over each, and one shuffle into user blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DataType, DecimalType, IntegralType, LongType, StringType

from novrec.config import Config
from novrec.data.assembly import Part, Plan, assemble
from novrec.data.audience import Audience
from novrec.data.block import UserBlock
from novrec.data.catalogue import Catalogue, positions_in
from novrec.data.dataset import Dataset, Holdout
from novrec.data.event_kinds import EventKinds
from novrec.data.events import NO_BASKET
from novrec.data.exchange import coded, gathered, replaced, split_by_block
from novrec.data.scan import Scan, Summary
from novrec.data.timeline import DAY
from novrec.errors import InputError
from novrec.inputs import Reader, check_catalogue_size, check_ids_match
from novrec.inputs.interactions import end_of
from novrec.inputs.problems import Origin
from novrec.manifest import Inputs
from novrec.progress import log, step

# A block stays far below Spark's limit of 2 GB, with its user factors.
ROWS_PER_BLOCK, LIKES_PER_BLOCK = 5_000_000, 1_000_000
LIKES_WORTH_A_TASK = 150_000

_COLUMN_TYPES = {"time": np.float64, "event": np.uint8, "basket": np.int32, "liked": np.bool_, "count": np.float32}
_COLUMN_KEYS = {"liked": "rating"}  # where the key of [interactions] has another name


@dataclass(frozen=True)
class Loaded:
    data: Dataset
    profile: dict[str, Any]
    files: list[dict[str, Any]]
    skipped: dict[str, dict[str, Any]]

    @property
    def inputs(self) -> Inputs:
        return {"files": self.files, "skipped": self.skipped, "profile": self.profile}


def load(spark: SparkSession, config: Config, as_of: date | None = None, test: bool = False) -> Loaded:
    """The config's inputs as a dataset. With `test`, the rows of `evaluation.test` are its held-out likes."""
    return load_from(Reader(spark, config, as_of), test)


def load_from(reader: Reader, test: bool = False, absent: bool = False) -> Loaded:
    """With `absent`, the blocks can also answer for users who are not in them: see `UserBlock.found`."""
    with ScannedInputs(reader, test) as inputs:
        return inputs.build(absent=absent)


class ScannedInputs:
    """The logs after their one pass, cached in chunks until the `with` block ends. Datasets are built from them."""

    def __init__(self, reader: Reader, test: bool = False) -> None:
        self.reader, self.config = reader, reader.config
        with step("Reading"):
            self.log = reader.interactions()
            logs = {"interactions": self.log, "test": reader.test() if test else None}
            self.items = reader.items()
            self.scans = {
                name: _scan_log(frame, reader.origins[name], self.config)
                for name, frame in logs.items()
                if frame is not None
            }
            self._check_ids()
        self._summaries = {(-math.inf, math.inf): self.scans["interactions"].summary}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for scan in self.scans.values():
            scan.cached.unpersist()

    @step("Building user blocks")
    def build(self, cut: float | None = None, absent: bool = False) -> Loaded:
        """The dataset of the whole log, or as it was at a `cut`, with the likes from then on held out.

        Nothing from the cut on has a say in the catalogue or the number of blocks either. So this is the dataset that a
        run would have had that night.
        """
        config, settings = self.config, self.config.interactions
        end = math.inf if cut is None else cut
        start = (cut or end_of(self.reader.as_of)) - settings.window_days * DAY if settings.window_days else -math.inf
        summary = self._summary_between(start, end)
        catalogue = Catalogue.of(self.items, [summary.items], config.items)
        check_catalogue_size(len(catalogue))
        audience = Audience.read(self.reader, catalogue, summary, self.scans["interactions"])
        kinds = EventKinds.of(summary.kinds, settings)
        plan = Plan(
            {
                name: np.dtype(kind)
                for name, kind in _COLUMN_TYPES.items()
                if getattr(settings, _COLUMN_KEYS.get(name, name))
            },
            config.lists.repeats,
            kinds.goals,
            start,
            end,
            "users" in audience.scans,
            audience.rules,
            audience.segments,
            keeps_absent=absent,
        )
        blocks = config.model.blocks or block_count(
            rows=self._summary_between(-math.inf, end).usable
            + sum(scan.summary.rows for scan in audience.scans.values()),
            likes=max(summary.likes, audience.scans["users"].summary.rows if plan.has_users else 0),
        )
        schema, listed_type = self.log.schema, None if self.items is None else self.reader.item_type
        data = Dataset(
            self.log.sparkSession,
            catalogue,
            _shuffled(self.scans | audience.scans, self._item_ids(catalogue), len(catalogue), kinds, blocks, plan),
            settings.time is not None,
            _id_type(schema["user_id"].dataType, audience.user_type, partial(_users_fit, audience)),
            _id_type(schema["item_id"].dataType, listed_type, partial(ids_fit, catalogue.ids)),
            audience.listable(len(catalogue)),
            plan.repeats,
            kinds.names,
            0 if audience.segments is None else len(audience.segments),
            None if cut is None else Holdout("time", cut),
            any(table.repeats != plan.repeats for table in config.list_tables.values()),
            {key: audience.listable(len(catalogue), key) for key in config.list_tables},
        )
        profile = _profile(data, summary, self.items)
        for scan in audience.scans.values():
            scan.cached.unpersist()
        if not data.counts.item_goals.any():
            raise InputError(
                "No event of the log is a like: each has a low rating or count, or is taken back by a later one.\n"
                "Check interactions.min_rating, interactions.count and interactions.goal."
            )
        if early := self._summary_between(-math.inf, end).usable - summary.usable:
            profile["rows_before_the_window"] = early
            log.info("%s rows before the window count as seen, and are not learned from", f"{early:,}")
        log.info(
            "%s", "{rows:,} rows: {likes:,} likes by {users:,} users, on a catalogue of {items:,}".format(**profile)
        )
        problems = {name: scan.summary.report for name, scan in self.scans.items() if scan.summary.problems}
        return Loaded(data, profile, self.reader.files, {**self.reader.skipped, **problems, **audience.skipped})

    def _check_ids(self) -> None:
        logged, origins = self.scans["interactions"].summary, self.reader.origins
        users, items = (origins["interactions"].place(role) for role in ("user_id", "item_id"))
        if self.items is not None:
            listed = self.items["item_id"].combine_chunks()
            check_ids_match(items, logged.items, origins["items"].place("item_id"), listed)
        if "test" in self.scans:
            test, place = self.scans["test"].summary, origins["test"].place
            check_ids_match(users, logged.some_users, place("user_id"), test.some_users, spelling_only=True)
            check_ids_match(items, logged.items, place("item_id"), test.items, spelling_only=True)

    def _summary_between(self, start: float, end: float) -> Summary:
        if (start, end) not in self._summaries:
            self._summaries[start, end] = self.scans["interactions"].between(start, end)
        if not self._summaries[start, end].usable:
            raise InputError(
                f"{self.reader.origins['interactions'].label}: all rows are outside the window, or after the cut.\n"
                "Check --as-of, interactions.window_days, interactions.time and evaluation.cut."
            )
        return self._summaries[start, end]

    def _item_ids(self, catalogue: Catalogue) -> pa.Array:
        """The catalogue's ids, then the logs' others: a test like of one of those has a number that no list holds."""
        logged = pc.unique(pa.chunked_array([scan.summary.items for scan in self.scans.values()], pa.string()))
        return pa.concat_arrays([catalogue.ids, logged.filter(catalogue.positions(logged) < 0).sort()])


def block_count(rows: int, likes: int) -> int:
    """A power of two that follows from the data alone, so that any cluster gives the same lists."""
    needed = max(1, rows / ROWS_PER_BLOCK, likes / LIKES_PER_BLOCK, math.sqrt(likes / LIKES_WORTH_A_TASK))
    return 2 ** math.ceil(math.log2(needed))


def _scan_log(frame: DataFrame, origin: Origin, config: Config) -> Scan:
    threshold = config.interactions.min_rating or 0  # a negative rating is no like, unless min_rating says so
    if "rating" in frame.columns:
        frame = frame.withColumn("liked", F.col("rating") >= threshold).drop("rating")
    if "basket" in frame.columns:
        frame = frame.withColumn("basket", F.coalesce("basket", F.lit(NO_BASKET)))
    scan = Scan.of(frame, origin)
    summary = scan.summary
    if not summary.likes:
        raise InputError(
            f"None of the {summary.usable:,} rows of {origin.label} has a rating of {threshold:g} or more.\n"
            "Lower interactions.min_rating."
        )
    return scan


def _id_type(logged: DataType, listed: DataType | None, fit: Callable[[DataType], bool]) -> DataType:
    """Ids come out in the log's type, unless a table of another type brings ids that do not fit it."""
    if listed in (None, logged) or (isinstance(logged, IntegralType | DecimalType) and fit(logged)):
        return logged
    return LongType() if isinstance(logged, IntegralType) and isinstance(listed, IntegralType) else StringType()


def ids_fit(ids: pa.Array, kind: DataType) -> bool:
    """Whether ids that are given as text can take a type, and keep their spelling."""
    try:
        return ids.cast(to_arrow_type(kind)).cast("string").equals(ids)
    except pa.ArrowInvalid:
        return False


def _users_fit(audience: Audience, kind: DataType) -> bool:
    return audience.scans["users"].chunks.map(lambda chunk: ids_fit(coded(chunk, "user_id")[0], kind)).fold(True, min)


def _shuffled(
    scans: Mapping[str, Scan], item_ids: pa.Array, catalogue_size: int, kinds: EventKinds, blocks: int, plan: Plan
) -> RDD[UserBlock]:
    context, start = scans["interactions"].cached.context, plan.start
    shared = context.broadcast((item_ids, plan))

    def parts(name: str, chunk: pa.Table) -> Iterator[tuple[int, Part]]:
        if "item_id" in chunk.column_names:
            ids, places = coded(chunk, "item_id")
            items = positions_in(shared.value[0], ids)[places]
            if name != "test" and (outside := items >= catalogue_size).any():
                is_test = chunk["time"].to_numpy() >= start if name == "interactions" else False
                items[outside & ~np.asarray(is_test)] = -1
            chunk = replaced(chunk, "item_id", pa.array(items))
        if "event" in chunk.column_names:
            chunk = replaced(chunk, "event", pa.array(kinds.numbered(chunk["event"])))
        return ((block, (name, table)) for block, table in split_by_block(chunk, blocks))

    named = [scan.chunks.flatMap(partial(parts, name)) for name, scan in scans.items()]
    grouped = gathered(context.union(named) if len(named) > 1 else named[0], blocks)
    built = grouped.mapPartitionsWithIndex(lambda index, only: [assemble(index, next(iter(only)), shared.value[1])])
    return built.persist(StorageLevel.MEMORY_AND_DISK)


def _profile(data: Dataset, summary: Summary, items: pa.Table | None) -> dict[str, Any]:
    counts, catalogue = data.counts, data.catalogue
    described = 0 if items is None else int((positions_in(items["item_id"], summary.items) >= 0).sum())
    return {
        "rows": summary.usable,
        "repeated_rows": summary.usable - counts.pairs,
        "likes": counts.likes,
        "users": counts.users,
        "users_with_likes": counts.users_with_likes,
        "users_served": counts.served,
        "items": len(catalogue),
        "items_logged": len(summary.items),
        "items_logged_and_described": described,
        "items_with_likes": int((counts.item_likes > 0).sum()),
        "items_with_genres": int(catalogue.genres.described.sum()),
        "blocks": data.blocks.getNumPartitions(),
        "latest_time": summary.latest_time if math.isfinite(summary.latest_time) else None,
    }
