"""The Spark session of a command: spark-submit's, or else a local one that is sized to the machine."""

from __future__ import annotations

import logging
import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path

from py4j.clientserver import JavaClient
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import AnalysisException, PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.config.secrets import is_safe_spark_setting, redacted
from novrec.errors import InputError, NovrecError
from novrec.interrupts import before_stopping
from novrec.kernels.cache import precompiling
from novrec.machine import memory_bytes
from novrec.progress import log, step

HEAP_SHARE = 0.25  # of the machine's or the container's memory. The arrays live in Python workers, which need the rest
# A batch job wants throughput, and no full collections while the heap and the class space first grow. Java's optimising
# compiler is kept for the hottest code, or it takes a core from the tasks for much of a short job.
JAVA_OPTIONS = (
    "-XX:+UseParallelGC -XX:InitialRAMPercentage=8 -Xmn384m -XX:InitialTenuringThreshold=1 -XX:MaxTenuringThreshold=1 "
    "-XX:MetaspaceSize=256m -XX:+IgnoreUnrecognizedVMOptions -XX:+UseTransparentHugePages "
    "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=50000 -XX:Tier4CompileThreshold=500000 "
    "-XX:Tier4BackEdgeThreshold=1000000"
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
    "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled": "false",  # or frames start a daemon of their own
    "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[1]),  # the daemon starts before --py-files arrive
    "spark.python.unix.domain.socket.enabled": "true",
    # Or glibc hands each freed array back to the system, and the next one is paged in anew.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


@contextmanager
def session_for(config: Config) -> Iterator[SparkSession]:
    """Start Spark for as long as a command runs. spark-submit's settings win over `[spark]`, and those over ours."""
    if running := SparkSession.getActiveSession():  # as on Databricks, where stopping it would fail the job
        with borrowed(running, config):
            yield running
        return
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    is_alone = not is_submitted and _is_local(config.spark)
    with precompiling() if is_alone else nullcontext(), ThreadPoolExecutor(1) as meanwhile:
        with step("Starting Spark"):
            imported = meanwhile.map(import_module, SLOW_IMPORTS)
            spark = _submitted(config) if is_submitted else _launched(config)
            list(imported)
        try:
            # The Python daemon starts with its first task. This one has it load while the first query is planned.
            meanwhile.submit(spark.sparkContext.parallelize([], 1).count)
            yield spark
        finally:
            with suppress(Py4JError, ConnectionError):  # a JVM that has died must not hide why the job ended
                spark.stop()


@contextmanager
def borrowed(spark: SparkSession, config: Config) -> Iterator[None]:
    """Apply `[spark]` to a session that is already running, and afterwards leave it as it was."""
    require_classic(spark)
    at_start, before, fixed = spark.sparkContext.getConf(), {}, []
    for key, value in config.spark.items():
        # A running session hands all its settings to Hadoop, under their own names.
        name = key.removeprefix("spark.hadoop.")
        earlier = spark.conf.get(name, None)
        if value != (at_start.get(key) if earlier is None else earlier):
            try:
                spark.conf.set(name, value)
                before[name] = earlier
            except AnalysisException:
                fixed.append(key)
    if fixed:
        log.warning("Spark is already running, and cannot change %s. Set that where it starts.", ", ".join(fixed))
    try:
        yield
    finally:
        for name, earlier in before.items():
            spark.conf.unset(name) if earlier is None else spark.conf.set(name, earlier)


def running_or_local() -> SparkSession:
    """For a caller who has passed only pandas frames. A session that starts here is left running, for the results."""
    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    with step("Starting Spark"):
        return _launched(Config.model_validate({"interactions": "unused", "output": {"path": "unused"}}))


def require_classic(spark: SparkSession) -> None:
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        raise InputError("novrec needs RDDs and broadcasts, which Spark Connect lacks: run it on a classic session.")


def _drop_call_under_way() -> None:
    """Or its answer would be taken for that of the next call. Only pinned threads would use its connection again."""
    client = SparkContext._gateway and SparkContext._gateway._gateway_client
    if isinstance(client, JavaClient) and (connection := client.get_thread_connection()):
        connection.close()


before_stopping.append(_drop_call_under_way)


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
                settings = DEFAULTS | (local_settings() if local else {}) | config.spark
                _launch_java(settings, config.spark)
                return _started(settings, config)
        except Exception as error:
            noise.seek(0)
            said = noise.read().decode(errors="replace").strip() or str(error)
            raise NovrecError(f"Spark did not start. It said:\n{redacted(said)}") from error


def _launch_java(settings: dict[str, str], users_own: dict[str, str]) -> None:
    """Start the JVM. PySpark would put every setting on its command line, which anyone on the machine can read."""
    private = {key: value for key, value in users_own.items() if not is_safe_spark_setting(key, value)}
    public = SparkConf(loadDefaults=False).setAll([pair for pair in settings.items() if pair[0] not in private])
    arguments = os.environ.get("PYSPARK_SUBMIT_ARGS", "pyspark-shell")
    with tempfile.TemporaryDirectory(prefix="novrec-") as folder:  # only this user can open it
        if private:
            os.environ["PYSPARK_SUBMIT_ARGS"] = (
                f"--properties-file {shlex.quote(_properties_file(private, Path(folder)))} {arguments}"
            )
        try:
            # Outside our process group it outlives a SIGTERM, and can write the verdict. It ends when Python does.
            gateway = SparkContext._gateway or launch_gateway(public, {"start_new_session": True})
            SparkContext._ensure_initialized(gateway=gateway)
        finally:
            os.environ["PYSPARK_SUBMIT_ARGS"] = arguments


def _properties_file(settings: dict[str, str], folder: Path) -> str:
    """Write the settings after those of spark-defaults.conf, which Spark does not read when it is given a file."""
    if options := settings.get("spark.driver.extraJavaOptions"):
        (folder / "java-options").write_text(options, encoding="utf-8")
        settings = settings | {"spark.driver.extraJavaOptions": shlex.quote(f"@{folder}/java-options")}
    defaults = Path(os.environ.get("SPARK_CONF_DIR") or Path(_find_spark_home(), "conf"), "spark-defaults.conf")
    lines = [defaults.read_text(encoding="utf-8")] if defaults.exists() else []
    lines += [f"{key} {value}".replace("\\", "\\\\").replace("\n", "\\n") for key, value in settings.items()]
    (folder / "spark.properties").write_text("\n".join(lines), encoding="utf-8")
    return str(folder / "spark.properties")


def _is_local(settings: dict[str, str]) -> bool:
    return settings.get("spark.master", "local").partition("[")[0] == "local"


def local_settings() -> dict[str, str]:
    heap = max(1024, int(memory_bytes() * HEAP_SHARE) >> 20)
    return LOCAL_WORKERS | {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{heap}m",
        "spark.driver.extraJavaOptions": JAVA_OPTIONS,
        "spark.buffer.size": str(1 << 20),  # blocks cross to Python in megabytes
        # With no network between tasks, packing their arrays costs more than it saves.
        **{f"spark.{kind}.compress": "false" for kind in ("rdd", "shuffle", "broadcast")},
        # Tasks take idle workers in turn, so every spare one would load its own copy of the model.
        "spark.python.factory.idleWorkerMaxPoolSize": str(os.cpu_count() or 1),
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    }


def _started(settings: dict[str, str], config: Config) -> SparkSession:
    if _uses_catalog(config):
        settings = {"spark.sql.catalogImplementation": "hive"} | settings  # the built-in one ends with the session
    for name in NOISY_LOGGERS:
        logging.getLogger(name).disabled = True
    on_interrupt = signal.getsignal(signal.SIGINT)
    spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    if signal.getsignal(signal.SIGINT) is not on_interrupt:
        signal.signal(signal.SIGINT, on_interrupt)  # PySpark's own handler calls the JVM in the middle of another call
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
