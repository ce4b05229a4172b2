"""An opened input: its rows as they are, on the driver or on Spark."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from novrec.inputs.names import column_named, quoted
from novrec.inputs.problems import PROBLEM, reading

ROWS_A_TASK = 500_000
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
    """`createDataFrame` would put the rows in the plan, where the optimizer evaluates them one by one."""
    table = table.rename_columns([f"c{place}" for place in range(table.num_columns)])
    tasks = len(table) // ROWS_A_TASK + 1

    def rows_of(numbers: Any) -> Iterator[pa.RecordBatch]:
        for batch in numbers:
            for number in batch.column(0).to_pylist():
                yield from table.slice(number * ROWS_A_TASK, ROWS_A_TASK).to_batches()

    return spark.range(tasks, numPartitions=tasks).mapInArrow(rows_of, from_arrow_schema(table.schema))


def _collected(frame: DataFrame) -> pa.Table:
    batches = frame._collect_as_arrow()  # type: ignore[operator]  # `toArrow` came with Spark 4
    return pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))
