"""The caller's data, which may be in pandas, as Spark DataFrames."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from novrec.errors import InputError
from novrec.inputs.source import sent
from novrec.session import require_classic, running_or_local

Frame: TypeAlias = DataFrame | pd.DataFrame

# What pandas can hold and Spark cannot take, each with the nearest type that it can.
_NEAREST = {
    pa.null(): pa.string(),
    pa.large_string(): pa.string(),
    pa.float16(): pa.float32(),
    **dict.fromkeys([pa.uint8(), pa.uint16(), pa.uint32()], pa.int64()),
    pa.uint64(): pa.decimal128(20, 0),
}


def session_of(frames: Iterable[Any]) -> SparkSession:
    """The session of the first Spark DataFrame. With none, it is the running session, or else a new local one."""
    # Spark Connect's frames have a class of their own before Spark 4, and a pandas column may have any name.
    sessions = (each.sparkSession for each in frames if hasattr(type(each), "sparkSession"))
    require_classic(spark := next(sessions, None) or running_or_local())
    return spark


def as_spark(frame: Frame, spark: SparkSession, name: str) -> DataFrame:
    """A pandas frame's named index counts as columns. NaN and None are null."""
    if isinstance(frame, DataFrame):
        return frame
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"`{name}` is a {type(frame).__name__}.\nPass a Spark or a pandas DataFrame.")
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return sent(spark, pa.table([_array(values) for _, values in frame.items()], names=[*map(str, frame.columns)]))


def _array(values: pd.Series) -> pa.Array:
    """A column that Spark has no type for, such as a mix of numbers and text, becomes text."""
    try:
        array = pa.array(values, from_pandas=True)
        array = array.cast(_nearest(array.type), safe=False)
        from_arrow_schema(pa.schema({"column": array.type}))
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return array


def _nearest(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _nearest(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_nearest(kind.value_type))
    return _NEAREST.get(kind, kind)
