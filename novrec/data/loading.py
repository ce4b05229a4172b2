"""From inputs to a dataset: one pass over each, and one shuffle into user blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DataType, IntegralType, LongType, StringType

from novrec.config import Config
from novrec.data.assembly import Part, Plan, assemble
from novrec.data.audience import Audience
from novrec.data.block import UserBlock
from novrec.data.catalogue import Catalogue, positions_in
from novrec.data.dataset import Dataset
from novrec.data.exchange import coded, gathered, replaced, split_by_block
from novrec.data.scan import Scan, Summary
from novrec.errors import InputError
from novrec.inputs import Reader, check_catalogue_size, check_ids_match, reading
from novrec.inputs.problems import Origin
from novrec.progress import log, step

# A block stays far below Spark's limit of 2 GB, with its user factors.
ROWS_PER_BLOCK, LIKES_PER_BLOCK = 5_000_000, 1_000_000
LIKES_WORTH_A_TASK = 150_000


@dataclass(frozen=True)
class Loaded:
    data: Dataset
    profile: dict[str, Any]
    files: list[dict[str, Any]]
    skipped: dict[str, dict[str, Any]]


def load(spark: SparkSession, config: Config, as_of: date | None = None, test: bool = False) -> Loaded:
    """The config's inputs as a dataset. With `test`, the rows of `evaluation.test` are its held-out likes."""
    return load_from(Reader(spark, config, as_of), spark, config, test)


def load_from(reader: Reader, spark: SparkSession, config: Config, test: bool = False) -> Loaded:
    with step("Reading"):
        interactions = reader.interactions()
        logs = {"interactions": interactions, "test": reader.test() if test else None}
        items = reader.items()
        scans = {
            name: _scan_log(frame, reader.origins[name], config) for name, frame in logs.items() if frame is not None
        }
        summary = scans["interactions"].summary
        if items is not None:
            check_ids_match("interactions", summary.items, "items", items["item_id"].combine_chunks())
        catalogue = Catalogue.of(items, [scan.summary.items for scan in scans.values()], config.items)
        check_catalogue_size(len(catalogue))
        audience = Audience.read(reader, catalogue, summary)
        if "test" in scans:
            tested = scans["test"].summary
            check_ids_match(
                "interactions", summary.some_users, "evaluation.test", tested.some_users, spelling_only=True
            )
            check_ids_match("interactions", summary.items, "evaluation.test", tested.items, spelling_only=True)
    with step("Building user blocks"):
        schema, timed = interactions.schema, config.interactions.time is not None
        plan = Plan(timed, config.lists.exclude_seen, "users" in audience.scans, audience.rules)
        blocks = config.model.blocks or block_count(
            rows=summary.usable + sum(scan.summary.rows for scan in audience.scans.values()),
            likes=max(summary.likes, audience.scans["users"].summary.rows if plan.has_users else 0),
        )
        data = Dataset(
            spark,
            catalogue,
            _shuffled(spark, scans | audience.scans, catalogue.ids, blocks, plan),
            timed,
            _id_type(schema["user_id"].dataType, audience.user_type, partial(_users_fit, audience)),
            _id_type(
                schema["item_id"].dataType, None if items is None else reader.item_type, partial(_fit, catalogue.ids)
            ),
            audience.listable(len(catalogue)),
        )
        profile = _profile(data, summary, items)
    for scan in (scans | audience.scans).values():
        scan.cached.unpersist()
    log.info("%s", "{rows:,} rows: {likes:,} likes by {users:,} users, on a catalogue of {items:,}".format(**profile))
    problems = {name: scan.summary.report for name, scan in scans.items() if scan.summary.problems}
    return Loaded(data, profile, reader.files, {**reader.skipped, **problems, **audience.skipped})


def block_count(rows: int, likes: int) -> int:
    """A power of two that follows from the data alone, so that any cluster gives the same lists."""
    needed = max(1, rows / ROWS_PER_BLOCK, likes / LIKES_PER_BLOCK, math.sqrt(likes / LIKES_WORTH_A_TASK))
    return 2 ** math.ceil(math.log2(needed))


def _scan_log(frame: DataFrame, origin: Origin, config: Config) -> Scan:
    threshold = config.interactions.min_rating or 0  # a negative rating is no like, unless min_rating says so
    liked = F.col("rating") >= threshold if "rating" in frame.columns else F.lit(True)
    with reading(origin.label):
        scan = Scan.of(frame.withColumn("liked", liked).drop("rating"))
    summary = scan.summary
    origin.check(summary.rows, summary.problems, summary.examples)
    if not summary.likes:
        raise InputError(
            f"None of the {summary.usable:,} rows of {origin.label} has a rating of {threshold:g} or more.\n"
            "Lower interactions.min_rating."
        )
    return scan


def _id_type(logged: DataType, listed: DataType | None, fit: Callable[[DataType], bool]) -> DataType:
    """Ids come out in the log's type, unless a table of another type brings ids that do not fit it."""
    if listed in (None, logged) or (isinstance(logged, IntegralType) and fit(logged)):
        return logged
    return LongType() if isinstance(logged, IntegralType) and isinstance(listed, IntegralType) else StringType()


def _fit(ids: pa.Array, kind: DataType) -> bool:
    try:
        return ids.cast(to_arrow_type(kind)).cast("string").equals(ids)
    except pa.ArrowInvalid:
        return False


def _users_fit(audience: Audience, kind: DataType) -> bool:
    return audience.scans["users"].chunks.map(lambda chunk: _fit(coded(chunk, "user_id")[0], kind)).fold(True, min)


def _shuffled(
    spark: SparkSession, scans: Mapping[str, Scan], item_ids: pa.Array, blocks: int, plan: Plan
) -> RDD[UserBlock]:
    shared = spark.sparkContext.broadcast((item_ids, plan))

    def parts(name: str, chunk: pa.Table) -> Iterator[tuple[int, Part]]:
        if "item_id" in chunk.column_names:
            ids, places = coded(chunk, "item_id")
            chunk = replaced(chunk, "item_id", pa.array(positions_in(shared.value[0], ids)[places]))
        return ((block, (name, table)) for block, table in split_by_block(chunk, blocks))

    named = [scan.chunks.flatMap(partial(parts, name)) for name, scan in scans.items()]
    grouped = gathered(spark.sparkContext.union(named) if len(named) > 1 else named[0], blocks)
    built = grouped.mapPartitionsWithIndex(lambda index, only: [assemble(index, next(iter(only)), shared.value[1])])
    return built.persist(StorageLevel.MEMORY_AND_DISK)


def _profile(data: Dataset, summary: Summary, items: pa.Table | None) -> dict[str, Any]:
    counts, catalogue = data.counts, data.catalogue
    described = 0 if items is None else int((positions_in(items["item_id"], summary.items) >= 0).sum())
    return {
        "rows": summary.usable,
        "repeated_rows": summary.usable - counts.likes - counts.passed,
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
