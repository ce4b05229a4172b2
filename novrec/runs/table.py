"""`output.table`: a view in the catalog that shows the published run's lists."""

from __future__ import annotations

import uuid
from contextlib import suppress
from typing import TYPE_CHECKING

from novrec.errors import InputError, NovrecError
from novrec.runs.folders import Run
from novrec.storage import Folder
from novrec.text import first_line, quoted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_OUR_QUERY = "AS run_id FROM parquet."  # how novrec knows its own view


def check_table(spark: SparkSession, name: str, output: Folder) -> None:
    """Fail now, not after training, if the name is someone else's, or its catalog cannot hold the view."""
    import pyarrow as pa
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    database = name.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(_quoted(database)):
        raise InputError(f"output.table is {name}, but there is no database {database}.\nCreate it, or name another.")
    if _exists(spark, name):
        return
    # Iceberg's catalogs accept such a view, and then can neither read nor alter it. So this tries one out.
    token = uuid.uuid4().hex
    trial, files = f"{name}_trial_{token}", output / f"trial-{token}"
    try:
        files.write_table("part-0.parquet", pa.table({"user_id": [1]}))
        for verb in ("CREATE", "ALTER"):
            _define(spark, verb, trial, files, verb)
    except (PySparkException, Py4JError, NovrecError) as error:
        raise InputError(
            f"output.table is {name}, but its catalog cannot hold a view of Parquet files: {_first_line(error)}\n"
            "Name one in Spark's own catalog, such as spark_catalog.default.recommendations, or read CURRENT."
        ) from None
    finally:
        with suppress(PySparkException, Py4JError):
            spark.sql(f"DROP VIEW IF EXISTS {_quoted(trial)}")
        files.delete()


def point_table(spark: SparkSession, name: str, run: Run) -> None:
    """Move the view in one catalog update. CREATE OR REPLACE would drop it first, and a reader could find nothing."""
    _define(spark, "ALTER" if _exists(spark, name) else "CREATE", name, run.folder / "recommendations", run.id)


def _define(spark: SparkSession, verb: str, name: str, files: Folder, run_id: str) -> None:
    """Make the view show the files, and read a row back."""
    query = f"SELECT *, '{run_id}' {_OUR_QUERY}{quoted(files.pattern)}"  # a run id has no quotes or backslashes
    spark.sql(f"{verb} VIEW {_quoted(name)} AS {query}")
    # There is no row only where a run with no lists was forced.
    if (row := spark.table(_quoted(name)).first()) and row["run_id"] != run_id:
        raise NovrecError(f"{name} was pointed at run {run_id}, but still shows run {row['run_id']}.")


def _exists(spark: SparkSession, name: str) -> bool:
    if not spark.catalog.tableExists(_quoted(name)):
        return False
    if not _is_ours(spark, _quoted(name)):
        raise InputError(f"output.table is {name}, which novrec did not create.\nDrop it, or choose another name.")
    return True


def _first_line(error: Exception) -> str:
    cause = error.java_exception.toString() if hasattr(error, "java_exception") else error
    return first_line(str(cause))


def _is_ours(spark: SparkSession, name: str) -> bool:
    is_view = spark.catalog.getTable(name).tableType == "VIEW"
    return is_view and _OUR_QUERY in spark.sql(f"SHOW CREATE TABLE {name}").collect()[0][0]


def _quoted(name: str) -> str:
    return ".".join(map(quoted, name.split(".")))
