"""Parquet, ORC and Avro as a source. Spark is told the type of each column that is read, and sees no other."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.orc import ORCFile
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from novrec.inputs.files import File, of_each, reading_file
from novrec.inputs.names import spelled_as
from novrec.inputs.source import Source
from novrec.text import quoted

# Spark has no unsigned numbers, and reads what else it lacks as the file stores it.
STORED_AS = {"uint8": pa.int16(), "uint16": pa.int32(), "uint32": pa.int64(), "uint64": pa.decimal128(20)}
STORED_AS |= {"time32": pa.int32(), "time64": pa.int64(), "duration": pa.int64(), "date64": pa.date32()}
STORED_AS |= dict.fromkeys(["large_string", "string_view"], pa.string())
STORED_AS |= dict.fromkeys(["large_binary", "binary_view", "fixed_size_binary", "halffloat", "decimal256"], pa.binary())

DRIVER_ROWS = 1_000_000  # a second's work, and far below the catalogue's limit

# SQL that gets the value of a column from what Spark reads.
AS_READ = "{}"
UUID = "regexp_replace(lower(hex({})), '(.{{8}})(.{{4}})(.{{4}})(.{{4}})', '$1-$2-$3-$4-')"
NANOSECONDS = "timestamp_micros({} div 1000)"
LOCAL_NANOSECONDS = "TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * ({} div 1000)"


class Stored(NamedTuple):
    """A column of one file."""

    name: str
    kind: T.DataType  # as Spark reads it
    meaning: str = AS_READ


def columnar_source(label: str, files: Sequence[File], form: str, spark: SparkSession, *, for_driver: bool) -> Source:
    """`for_driver` says that all the rows will be collected, which for one small Parquet file takes no Spark job."""
    in_utc = spark.conf.get("spark.sql.session.timeZone") in ("UTC", "Etc/UTC", "GMT")  # where the quicker way will do
    columns, stored = list[str](), {}
    for file, footer in zip(files, of_each(files, partial(_footer, spark, form, in_utc)), strict=True):
        own = {each.name: each for each in [*footer, *(Stored(name, T.StringType()) for name in file.partitions)]}
        stored[file] = dict(zip(spelled_as(list(own), columns), own.values(), strict=True))
        columns += [name for name in stored[file] if name not in columns]

    def scan(names: Sequence[str], group: Sequence[File]) -> DataFrame:
        own, folders = stored[group[0]], group[0].partitions
        fields = [T.StructField(*each[:2]) for name, each in own.items() if name in names or each.name in folders]
        reader = spark.read.options(**{"basePath": group[0].root.uri} if folders else {})
        rows = reader.load([file.place.pattern for file in group], form, T.StructType(fields))
        values = {name: each.meaning.format(quoted(each.name)) for name, each in own.items()}
        return rows.selectExpr(*(f"{values.get(name, 'NULL')} AS {quoted(name)}" for name in names))

    def read(names: Sequence[str]) -> pa.Table | DataFrame:
        if for_driver and form == "parquet" and len(files) == 1 and not files[0].partitions:
            with reading_file(files[0]), suppress(pa.ArrowNotImplementedError):
                only, wanted = pq.ParquetFile(files[0].opened()), [stored[files[0]][name] for name in names]
                if only.metadata.num_rows <= DRIVER_ROWS and all(each.meaning == AS_READ for each in wanted):
                    return only.read(names).cast(pa.schema({each.name: to_arrow_type(each.kind) for each in wanted}))
        groups = defaultdict(list)  # one scan for the files that agree on these columns
        for file in files:
            groups[*map(stored[file].get, names), *file.partitions].append(file)
        return _joined([scan(names, group) for group in groups.values()])

    return Source(label, columns, read, spark)


def spark_like(kind: pa.DataType, for_null: pa.DataType, for_nanoseconds: pa.DataType | None = None) -> pa.DataType:
    """The nearest type that every version of Spark has."""
    inner = partial(spark_like, for_null=for_null, for_nanoseconds=for_nanoseconds)
    if pa.types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
        return inner(kind.value_type if pa.types.is_dictionary(kind) else kind.storage_type)
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_type), inner(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct({field.name: inner(field.type) for field in kind} or {"_": for_null})
    if pa.types.is_nested(kind):
        return pa.list_(inner(kind.value_type))
    if pa.types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if str(kind).startswith("timestamp[ns"):
        return for_nanoseconds
    return for_null if pa.types.is_null(kind) else STORED_AS.get(str(kind).partition("[")[0].partition("(")[0], kind)


def _footer(spark: SparkSession, form: str, in_utc: bool, file: File) -> list[Stored]:
    leaves: Any = ()
    fields = None
    with reading_file(file), suppress(pa.ArrowNotImplementedError):
        if form == "parquet":
            fields = (leaves := pq.read_metadata(file.opened()).schema).to_arrow_schema()
        elif form == "orc":
            fields = ORCFile(file.opened()).schema
    if fields is None:  # Arrow reads no Avro, nor a file with one of Polars' integers of 128 bits
        return [Stored(field.name, field.dataType) for field in spark.read.load(file.place.pattern, form).schema]
    uuids = {leaf.path for leaf in leaves if leaf.logical_type.type == "UUID"}
    # Arrow also says nanoseconds for the ways in which Spark, Hive and ORC store a time, which Spark reads as one.
    is_native = form == "orc" or any(leaf.physical_type == "INT96" for leaf in leaves)

    def stored(field: pa.Field) -> Stored:
        meaning = UUID if field.name in uuids else "NULL" if pa.types.is_null(field.type) else AS_READ
        if str(field.type).startswith("timestamp[ns") and not is_native:
            meaning = NANOSECONDS if field.type.tz or in_utc else LOCAL_NANOSECONDS
        kind = spark_like(field.type, pa.int32(), pa.timestamp("us", "UTC") if is_native else pa.int64())
        return Stored(field.name, from_arrow_type(kind, prefer_timestamp_ntz=True), meaning)

    return list(map(stored, fields))


def _joined(frames: Sequence[DataFrame]) -> DataFrame:
    """Parts as one frame. A column whose types differ is text, unless they are all numbers."""

    def agreed(frame: DataFrame, name: str) -> Column:
        column, kinds = F.col(quoted(name)), {each.schema[name].dataType for each in frames} - {T.NullType()}
        if len(kinds) < 2 or all(isinstance(kind, T.NumericType) for kind in kinds):
            return column
        if isinstance(frame.schema[name].dataType, T.TimestampType):
            return F.date_format(column, "yyyy-MM-dd HH:mm:ss.SSSSSSXXX").alias(name)
        return column.cast("string").alias(name)

    return reduce(DataFrame.union, (frame.select(*(agreed(frame, name) for name in frame.columns)) for frame in frames))
