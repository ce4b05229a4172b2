"""`output.table`: a view in the catalog that shows the published run's lists."""

from __future__ import annotations

from typing import TYPE_CHECKING

from novrec.errors import InputError
from novrec.runs.folders import Run

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MARK = "The lists that novrec has published."


def check_table(spark: SparkSession, name: str) -> None:
    """Fail now, not after training, if the name is in no database or is someone else's."""
    database = name.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(_quoted(database)):
        raise InputError(f"output.table is {name}, but there is no database {database}.\nCreate it, or name another.")
    if spark.catalog.tableExists(_quoted(name)) and spark.catalog.getTable(_quoted(name)).description != MARK:
        raise InputError(f"output.table is {name}, which novrec did not create.\nDrop it, or choose another name.")


def point_table(spark: SparkSession, name: str, run: Run) -> None:
    """Move the view in one catalog update. CREATE OR REPLACE would drop it first, and a reader could find nothing."""
    check_table(spark, name)
    files = _quoted_part((run.folder / "recommendations").pattern)
    query = f"SELECT *, '{run.id}' AS run_id FROM parquet.{files}"  # a run id has no quotes or backslashes
    if spark.catalog.tableExists(_quoted(name)):
        spark.sql(f"ALTER VIEW {_quoted(name)} AS {query}")
    else:
        spark.sql(f"CREATE VIEW {_quoted(name)} COMMENT '{MARK}' AS {query}")


def _quoted(name: str) -> str:
    return ".".join(map(_quoted_part, name.split(".")))


def _quoted_part(text: str) -> str:
    return "`" + text.replace("`", "``") + "`"
