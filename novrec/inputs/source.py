"""An opened input: its rows as they are, on the driver or on Spark."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from novrec.inputs.names import column_named
from novrec.inputs.problems import PROBLEM, reading
from novrec.text import quoted

SENDING = {
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.execution.arrow.localRelationThreshold": "0",  # or the optimizer evaluates the rows one by one
}
BYTES_A_TASK = 16 << 20  # a batch becomes a task, and Spark refuses to send one of 128 MB


@dataclass(frozen=True)
class Source:
    label: str
    columns: Sequence[str]
    # The rows with at least the given columns. Where there is a `PROBLEM` column, it marks lines that were not parsed.
    read: Callable[[Sequence[str]], pa.Table | DataFrame]
    spark: SparkSession | None
    # Text files have these too: the first rows of the columns that are text, and a way to sum up each piece of some
    # columns where it is parsed, which is much quicker than a query.
    start: pa.Table | None = None
    summaries: Callable[[Sequence[str], Callable[[pa.Table], Any]], list[Any]] | None = None

    @classmethod
    def of(cls, label: str, rows: DataFrame) -> Self:
        return cls(label, [name for name in rows.columns if name != PROBLEM], lambda _: rows, rows.sparkSession)

    def column(self, key: str, *names: str) -> str:
        return column_named(names, self.columns, self.label, key)

    def rows(self, chosen: Mapping[str, str]) -> pa.Table | DataFrame:
        """The chosen columns under new names, wherever they are. `chosen` has the source's name for each new one."""
        with reading(self.label, planning=True):
            rows = self.read(list(dict.fromkeys(chosen.values())))
        chosen = {**chosen, PROBLEM: PROBLEM} if PROBLEM in rows.schema.names else chosen
        if isinstance(rows, DataFrame):
            return rows.select(*(F.col(quoted(old)).alias(new) for new, old in chosen.items()))
        return rows.select(list(chosen.values())).rename_columns(list(chosen))

    def frame(self, chosen: Mapping[str, str]) -> DataFrame:
        """`rows`, on Spark."""
        rows = self.rows(chosen)
        if isinstance(rows, DataFrame):
            return rows
        assert self.spark
        return sent(self.spark, rows)

    def collected(self, frame: DataFrame) -> pa.Table:
        """A frame that was made from this source, on the driver."""
        with reading(self.label):
            batches = frame._collect_as_arrow()  # type: ignore[operator]  # `toArrow` came with Spark 4
        return pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))


def sent(spark: SparkSession, table: pa.Table) -> DataFrame:
    """A table that the driver holds as a frame, by way of Arrow. The session's settings are put back."""
    batch_rows = len(table) // (table.nbytes // BYTES_A_TASK + 1) + 1
    settings = SENDING | {"spark.sql.execution.arrow.maxRecordsPerBatch": str(batch_rows)}
    before = {key: spark.conf.get(key, None) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        rows = table.to_pandas(integer_object_nulls=True) if spark.version.startswith("3.") else table.combine_chunks()
        return spark.createDataFrame(rows, from_arrow_schema(table.schema, prefer_timestamp_ntz=True))
    finally:
        for key, earlier in before.items():
            spark.conf.unset(key) if earlier is None else spark.conf.set(key, earlier)
