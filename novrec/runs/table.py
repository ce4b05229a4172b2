"""`output.table`: a view in the catalog that shows the published run's lists."""

from __future__ import annotations

from typing import TYPE_CHECKING

from novrec.errors import InputError
from novrec.runs.folders import Run

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_OUR_QUERY = "AS run_id FROM parquet."  # how novrec knows its own view


def check_table(spark: SparkSession, name: str) -> None:
    """Fail now, not after training, if the name is in no database or is someone else's."""
    database = name.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(_quoted(database)):
        raise InputError(f"output.table is {name}, but there is no database {database}.\nCreate it, or name another.")
    if spark.catalog.tableExists(_quoted(name)) and not _is_ours(spark, _quoted(name)):
        raise InputError(f"output.table is {name}, which novrec did not create.\nDrop it, or choose another name.")


def point_table(spark: SparkSession, name: str, run: Run) -> None:
    """Move the view in one catalog update. CREATE OR REPLACE would drop it first, and a reader could find nothing."""
    check_table(spark, name)
    files = _quoted_part((run.folder / "recommendations").pattern)
    query = f"SELECT *, '{run.id}' {_OUR_QUERY}{files}"  # a run id has no quotes or backslashes
    verb = "ALTER" if spark.catalog.tableExists(_quoted(name)) else "CREATE"
    spark.sql(f"{verb} VIEW {_quoted(name)} AS {query}")


def _is_ours(spark: SparkSession, name: str) -> bool:
    is_view = spark.catalog.getTable(name).tableType == "VIEW"
    return is_view and _OUR_QUERY in spark.sql(f"SHOW CREATE TABLE {name}").collect()[0][0]


def _quoted(name: str) -> str:
    return ".".join(map(_quoted_part, name.split(".")))


def _quoted_part(text: str) -> str:
    return "`" + text.replace("`", "``") + "`"
