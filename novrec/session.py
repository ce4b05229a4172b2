"""The Spark session of a command: spark-submit's, or else a local one that is sized to the machine."""

from __future__ import annotations

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import psutil
from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.config.secrets import redacted
from novrec.errors import InputError, NovrecError
from novrec.progress import step

HEAP_SHARE = 0.25  # of the machine's memory. The arrays live in Python workers, which need the rest
# A batch job wants throughput, and no full collections while the heap and the class space first grow.
JAVA_OPTIONS = (
    "-XX:+UseParallelGC -XX:InitialRAMPercentage=8 -Xmn384m -XX:InitialTenuringThreshold=1 -XX:MaxTenuringThreshold=1 "
    "-XX:MetaspaceSize=256m -XX:+IgnoreUnrecognizedVMOptions -XX:+UseTransparentHugePages"
)

DEFAULTS = {
    "spark.app.name": "novrec",
    "spark.log.level": "FATAL",  # a failure reaches Python as an exception
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # pandas writes times in nanoseconds
    "spark.sql.codegen.hugeMethodLimit": "8000",  # the JVM never compiles a longer method
}
SLOW_IMPORTS = ("pandas", "scipy.sparse", "scipy.special", "numba")
NOISY_LOGGERS = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")  # they print a bad query's traceback
LOCAL_WORKERS = {
    "spark.python.daemon.module": "novrec.daemon",
    "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[1]),  # the daemon starts before --py-files arrive
    "spark.python.unix.domain.socket.enabled": "true",
}


@contextmanager
def session_for(config: Config) -> Iterator[SparkSession]:
    """Start Spark for as long as a command runs. spark-submit's settings win over `[spark]`, and those over ours."""
    if running := SparkSession.getActiveSession():  # as on Databricks, where stopping it would fail the job
        require_classic(running)
        yield running
        return
    with ThreadPoolExecutor(1) as meanwhile:
        with step("Starting Spark"):
            imported = meanwhile.map(import_module, SLOW_IMPORTS)
            spark = _submitted(config) if "PYSPARK_GATEWAY_PORT" in os.environ else _launched(config)
            list(imported)
        try:
            # The Python daemon starts with its first task. This one has it load while the first query is planned.
            meanwhile.submit(spark.sparkContext.parallelize([], 1).count)
            yield spark
        finally:
            spark.stop()


def require_classic(spark: SparkSession) -> None:
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        raise InputError("novrec needs RDDs and broadcasts, which Spark Connect lacks: run it on a classic session.")


def _submitted(config: Config) -> SparkSession:
    SparkContext._ensure_initialized()  # connects to the JVM, where spark-submit's settings are
    given = dict(SparkConf().getAll())
    settings = config.spark | given
    return _started(DEFAULTS | (LOCAL_WORKERS if _is_local(settings) else {}) | settings, config)


def _launched(config: Config) -> SparkSession:
    if "SPARK_REMOTE" in os.environ or "spark.remote" in config.spark:
        raise InputError("novrec needs RDDs and broadcasts, which Spark Connect lacks: unset the remote.")
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=str(Path(home, "bin")) if home else None):
        raise InputError(
            "Spark needs Java 17 or later: install it with `sudo apt install default-jre-headless` or "
            "`brew install openjdk@17`, and if you set JAVA_HOME, point it there."
        )
    local = _is_local(config.spark)
    if local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # The JVM keeps the standard error that it starts with, so all its noise goes to this file.
    with tempfile.TemporaryFile() as noise:
        try:
            with _standard_error_to(noise.fileno()):
                return _started(DEFAULTS | (local_settings() if local else {}) | config.spark, config)
        except Exception as error:
            noise.seek(0)
            said = noise.read().decode(errors="replace").strip() or str(error)
            raise NovrecError(f"Spark did not start. It said:\n{redacted(said)}") from error


def _is_local(settings: dict[str, str]) -> bool:
    return settings.get("spark.master", "local").partition("[")[0] == "local"


def local_settings() -> dict[str, str]:
    heap = max(1024, int(psutil.virtual_memory().total * HEAP_SHARE) >> 20)
    return LOCAL_WORKERS | {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{heap}m",
        "spark.driver.extraJavaOptions": JAVA_OPTIONS,
        "spark.buffer.size": str(1 << 20),  # blocks cross to Python in megabytes
        # With no network between tasks, packing their arrays costs more than it saves.
        **{f"spark.{kind}.compress": "false" for kind in ("rdd", "shuffle", "broadcast")},
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    }


def _started(settings: dict[str, str], config: Config) -> SparkSession:
    if _uses_catalog(config):
        settings = {"spark.sql.catalogImplementation": "hive"} | settings  # the built-in one ends with the session
    for name in NOISY_LOGGERS:
        logging.getLogger(name).disabled = True
    spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    require_classic(spark)
    return spark


def _uses_catalog(config: Config) -> bool:
    """Whether the config names a table, or has a query with nothing else to read."""
    tables = (each.table or not (each.path or config.sources) for each in config.inputs.values())
    return bool(config.output.table) or any(tables)


@contextmanager
def _standard_error_to(descriptor: int) -> Iterator[None]:
    original = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
