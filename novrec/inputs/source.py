"""An opened input: its rows as they are, on the driver or on Spark."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from novrec.inputs.names import column_named, quoted
from novrec.inputs.problems import PROBLEM, reading

SENDING = {
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.execution.arrow.localRelationThreshold": "0",  # or the optimizer evaluates the rows one by one
}
BYTES_A_TASK = 16 << 20  # a batch becomes a task, and Spark refuses to send one of 128 MB
SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Source:
    """Where there is a `PROBLEM` column, it marks the lines that could not be parsed."""

    label: str
    rows: pa.Table | DataFrame
    spark: SparkSession | None = None
    text: pa.Table | None = None  # for a text file: all its rows if it is small, else the first

    @property
    def columns(self) -> list[str]:
        return [name for name in self.rows.schema.names if name != PROBLEM]

    def column(self, key: str, *names: str) -> str:
        return column_named(names, self.columns, self.label, key)

    def frame(self, chosen: Mapping[str, str] | None = None) -> DataFrame:
        """The rows on Spark: all columns, or the chosen ones under new names."""
        chosen = self._with_problem(chosen or {name: name for name in self.columns})
        if isinstance(self.rows, DataFrame):
            return self.rows.select(*(F.col(quoted(old)).alias(new) for new, old in chosen.items()))
        assert self.spark
        return _sent(self.rows.select(list(chosen.values())), self.spark).toDF(*chosen)

    def table(self, chosen: Mapping[str, str]) -> pa.Table:
        """The chosen columns on the driver, under new names."""
        if isinstance(self.rows, DataFrame):
            with reading(self.label):
                return _collected(self.frame(chosen))
        chosen = self._with_problem(chosen)
        return self.rows.select(list(chosen.values())).rename_columns(list(chosen))

    def sample(self, column: str) -> Sequence[str]:
        """Distinct values of a text column, from which its spelling can be worked out."""
        if self.text is not None and column in self.text.column_names:
            values = self.text[column]
        else:
            with reading(self.label):
                values = _collected(self.frame({"value": column}).limit(SAMPLE_ROWS))["value"]
        distinct = pc.unique(values.drop_null())
        return distinct[:: len(distinct) // SAMPLE_ROWS + 1].to_pylist()

    def _with_problem(self, chosen: Mapping[str, str]) -> Mapping[str, str]:
        return {**chosen, PROBLEM: PROBLEM} if PROBLEM in self.rows.schema.names else chosen


def _sent(table: pa.Table, spark: SparkSession) -> DataFrame:
    """The table as a frame, by way of Arrow. The session's settings are put back."""
    table = table.rename_columns([f"c{place}" for place in range(table.num_columns)])
    batch_rows = len(table) // (table.nbytes // BYTES_A_TASK + 1) + 1
    settings = SENDING | {"spark.sql.execution.arrow.maxRecordsPerBatch": str(batch_rows)}
    before = {key: spark.conf.get(key, None) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        rows = table.to_pandas() if spark.version.startswith("3.") else table.combine_chunks()
        return spark.createDataFrame(rows, from_arrow_schema(table.schema))
    finally:
        for key, earlier in before.items():
            spark.conf.unset(key) if earlier is None else spark.conf.set(key, earlier)


def _collected(frame: DataFrame) -> pa.Table:
    batches = frame._collect_as_arrow()  # type: ignore[operator]  # `toArrow` came with Spark 4
    return pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))
