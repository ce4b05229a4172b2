"""Arrow tables between DataFrames, RDDs and user blocks. Rows move in bulk; none is ever a Python object.

Rows come out of a frame by the JVM call behind PySpark's `toPandas`, which is the same from Spark 3.5 to 4. The public
way, `mapInArrow`, takes five times as long there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet
from pyspark import RDD, SparkContext
from pyspark.serializers import NoOpSerializer, PairDeserializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import ArrayType, FloatType, IntegralType, StructType

from novrec.arrays import Ints
from novrec.data.hashing import id_keys
from novrec.data.rows import offsets_of
from novrec.storage import Folder

CHUNK_ROWS = 2_000_000  # what a task holds at a time
BATCH_ROWS = 65_536
BATCH_SETTING = "spark.sql.execution.arrow.maxRecordsPerBatch"
PARTS_ADDED_ON_DRIVER, BYTES_ADDED_ON_DRIVER = 32, 256 << 20
TASKS_A_CORE = 4  # so that no core waits long for the last task
ID_COLUMNS = ("user_id", "item_id")

T = TypeVar("T")
U = TypeVar("U")


def chunks_of(frame: DataFrame) -> RDD[pa.Table]:
    """A frame in bounded tables. Its id columns become dictionaries of text."""
    # Whole numbers travel faster than their text, and only the distinct ones need spelling out.
    as_text = [field.name for field in frame.schema if not isinstance(field.dataType, IntegralType)]
    frame = frame.withColumns({name: F.col(name).cast("string") for name in ID_COLUMNS if name in as_text})

    schema = _arrow_schema(frame.sparkSession, frame.schema)

    def tables(messages: Iterable[bytes]) -> Iterator[pa.Table]:
        return map(_with_coded_ids, _bounded(pa.ipc.read_record_batch(message, schema) for message in messages))

    messages = frame._jdf.toArrowBatchRdd().toJavaRDD()
    return RDD(messages, frame.sparkSession.sparkContext, NoOpSerializer()).mapPartitions(tables)


def frame_of(spark: SparkSession, tables: RDD[pa.Table], schema: StructType) -> DataFrame:
    """Tables as one frame. Their ids may be text, and get the types that the schema gives them."""
    arrow_schema = _arrow_schema(spark, schema)

    def packed(table: pa.Table) -> Iterator[tuple[bytes]]:
        return ((batch.serialize().to_pybytes(),) for batch in _typed(table, arrow_schema))

    def unpacked(cells: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (pa.ipc.read_record_batch(cell.as_py(), arrow_schema) for some in cells for cell in some[0])

    cells = spark.createDataFrame(tables.flatMap(packed), "batch binary", verifySchema=False)
    # Each cell is a whole batch, so Spark must pass them to Python one at a time. It reads that setting as it plans a
    # query, which asking for the RDD makes it do now.
    usual = spark.conf.get(BATCH_SETTING, None)
    spark.conf.set(BATCH_SETTING, 1)
    try:
        planned = cells.mapInArrow(unpacked, schema)._jdf
        return DataFrame(spark._jsparkSession.createDataFrame(planned.javaRDD(), planned.schema()), spark)
    finally:
        spark.conf.unset(BATCH_SETTING) if usual is None else spark.conf.set(BATCH_SETTING, usual)


def write_tables(spark: SparkSession, tables: RDD[pa.Table], schema: StructType, folder: Folder) -> None:
    """Write `frame_of` as Parquet. Tasks that share the driver's disk do so themselves, which is much quicker."""
    if not (folder.is_local and is_local_mode(spark.sparkContext)):
        frame_of(spark, tables, schema).write.parquet(folder.uri)
        return
    arrow_schema, path = to_arrow_schema(schema), Path(folder.path)
    repeating = [field.name for field in schema if not isinstance(field.dataType, FloatType | ArrayType)]

    def write(part: int, tables: Iterable[pa.Table]) -> list[None]:
        with parquet.ParquetWriter(path / f"part-{part:05}.parquet", arrow_schema, use_dictionary=repeating) as file:
            for table in tables:
                file.write_table(pa.Table.from_batches(_typed(table, arrow_schema), arrow_schema))
        return []

    path.mkdir(parents=True)
    tables.mapPartitionsWithIndex(write).collect()
    (path / "_SUCCESS").touch()


def read_tables(spark: SparkSession, folder: Folder, columns: list[str]) -> RDD[pa.Table]:
    """What `write_tables` wrote, as `chunks_of` gives it. Tasks that share the driver's disk read it themselves."""
    context, files = spark.sparkContext, [name for name in folder.names() if not name.startswith(("_", "."))]
    if files and not (folder.is_local and is_local_mode(context)):
        return chunks_of(spark.read.parquet(folder.pattern).select(columns))
    path = Path(folder.path)

    def read(name: str) -> Iterator[pa.Table]:
        with parquet.ParquetFile(path / name) as file:
            yield from map(_with_coded_ids, _bounded(file.iter_batches(columns=columns, use_threads=False)))

    return context.parallelize(files, max(1, min(len(files), context.defaultParallelism))).flatMap(read)


def is_local_mode(context: SparkContext) -> bool:
    return str(context.master).partition("[")[0] == "local"


def _typed(table: pa.Table, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    return (batch.cast(schema) for batch in table.select(schema.names).to_batches(BATCH_ROWS))


def _arrow_schema(spark: SparkSession, schema: StructType) -> pa.Schema:
    """The schema of the session's Arrow batches, which they do not carry themselves."""
    if not spark.version.startswith("3.") and spark.conf.get("spark.sql.execution.arrow.useLargeVarTypes") == "true":
        return to_arrow_schema(schema, prefers_large_types=True)
    return to_arrow_schema(schema)


def _with_coded_ids(table: pa.Table) -> pa.Table:
    for name in set(ID_COLUMNS) & set(table.column_names):
        ids = pc.dictionary_encode(table[name]).combine_chunks()
        table = replaced(table, name, pa.DictionaryArray.from_arrays(ids.indices, ids.dictionary.cast("string")))
    return table.combine_chunks()


def _bounded(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= CHUNK_ROWS:
            yield pa.Table.from_batches(held)
            held, rows = [], 0
    if rows:
        yield pa.Table.from_batches(held)


def replaced(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)


def coded(table: pa.Table, name: str) -> tuple[pa.Array, Ints]:
    """An id column's distinct ids, and each row's place among them."""
    ids = table[name].combine_chunks()
    return ids.dictionary, np.asarray(ids.indices)


def homes_of(user_ids: pa.Array, blocks: int) -> Ints:
    """The block of each user."""
    return (id_keys(user_ids) % np.uint64(blocks)).astype(np.uint16)


def split_by_block(chunk: pa.Table, blocks: int) -> Iterator[tuple[int, pa.Table]]:
    """A chunk's rows for each block that has any, each part with a dictionary of only its own users."""
    ids, users = coded(chunk, "user_id")
    homes = homes_of(ids, blocks)
    row_homes = homes[users]
    user_order, row_order = np.argsort(homes, kind="stable"), np.argsort(row_homes, kind="stable")
    user_starts, row_starts = (offsets_of(np.bincount(each, minlength=blocks)) for each in (homes, row_homes))
    places = np.empty(len(ids), np.int32)
    places[user_order] = np.arange(len(ids)) - user_starts[homes[user_order]]
    others = chunk.drop_columns("user_id")
    for block in np.flatnonzero(np.diff(row_starts)).tolist():
        rows = row_order[row_starts[block] : row_starts[block + 1]]
        own_ids = ids.take(user_order[user_starts[block] : user_starts[block + 1]])
        own = pa.DictionaryArray.from_arrays(places[users[rows]], own_ids)
        yield block, pa.table({"user_id": own, **{name: others[name].take(rows) for name in others.column_names}})


def added_up(parts: RDD[T], add: Callable[[T, T], T], part_bytes: int = 1) -> T:
    """The sum of parts that may each be as large as the catalogue. Many, or large ones, are first added in groups."""
    most = int(np.clip(BYTES_ADDED_ON_DRIVER // part_bytes, 1, PARTS_ADDED_ON_DRIVER))
    while (count := parts.getNumPartitions()) > most:
        groups = max(most, count // PARTS_ADDED_ON_DRIVER)
        keyed = parts.mapPartitionsWithIndex(partial(_keyed, groups))
        parts = keyed.partitionBy(groups, int).values().mapPartitions(partial(_sum_of, add))
    return parts.reduce(add)


def _keyed(groups: int, index: int, parts: Iterable[T]) -> Iterator[tuple[int, T]]:
    return ((index % groups, part) for part in parts)


def _sum_of(add: Callable[[T, T], T], parts: Iterable[T]) -> Iterator[T]:
    for first in (rest := iter(parts)):
        yield reduce(add, rest, first)


def shared_out(
    context: SparkContext, work: Callable[..., T], common: tuple[Any, ...], pieces: Sequence[Any]
) -> list[T]:
    """`work(*common, piece)` for each piece, on the executors. A lone piece is done here, before a job would start."""
    if len(pieces) <= 1:
        return [work(*common, piece) for piece in pieces]
    shared, tasks = context.broadcast(common), min(len(pieces), TASKS_A_CORE * context.defaultParallelism)
    done = context.parallelize(pieces, tasks).map(lambda piece: work(*shared.value, piece)).collect()
    shared.destroy()
    return done


def paired(some: RDD[T], others: RDD[U]) -> RDD[tuple[T, U]]:
    """`zip`, for one element in each partition.

    PySpark's own would first pickle both sides anew, in two more workers. Workers that change roles from task to task
    also load each broadcast again.
    """
    both = PairDeserializer(some._jrdd_deserializer, others._jrdd_deserializer)
    return RDD(some._jrdd.zip(others._jrdd), some.context, both)


def gathered(parts: RDD[tuple[int, T]], count: int) -> RDD[list[T]]:
    """One shuffle. Partition k of the result is one list: the parts with key k, in no fixed order."""
    return parts.partitionBy(count, int).mapPartitions(lambda pairs: [[part for _, part in pairs]])
