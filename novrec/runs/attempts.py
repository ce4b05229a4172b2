"""One attempt at a run: it alone writes the run's folder, and it leaves a verdict however it ends."""

from __future__ import annotations

import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Unpack

from novrec.config import Config
from novrec.config.secrets import hiding, redacted, storable
from novrec.errors import GateError, InputError, NovrecError, Stopped, stop_behind
from novrec.exports.steps import check_exports
from novrec.manifest import Header, Manifest, Outcome, Results
from novrec.progress import log, timed_steps
from novrec.runs.folders import FORMAT_VERSION, HEADER, Output, Run, latest_night, night_of, now
from novrec.runs.placement import check_output
from novrec.runs.retention import make_room
from novrec.runs.table import check_table
from novrec.runs.verdicts import was_forced

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PUBLISHING_COMMANDS = ("run", "recommend")
LIBRARIES = ("novrec", "numba", "numpy", "pandas", "pyarrow", "scipy")


@dataclass(frozen=True)
class Attempt:
    run: Run
    config: Config
    header: Header
    timings: dict[str, float]
    previous: Run | None  # what was published at the start. Retention spares it while this attempt lives

    @property
    def as_of(self) -> date | None:
        return _date(self.header["as_of"])

    def manifest(self, **results: Unpack[Results]) -> Manifest:
        """What every manifest says, and the given results, with no secrets."""
        spark = self.run.folder.spark
        seconds = (datetime.fromisoformat(now()) - datetime.fromisoformat(self.header["started"])).total_seconds()
        manifest: Manifest = {
            **self.header,
            **results,
            "finished": now(),
            "timings": {**self.timings, "total": round(seconds, 3)},
            "versions": {
                "python": platform.python_version(),
                "spark": spark.version if spark else None,
                **_library_versions(),
            },
            "config": storable(self.config),
        }
        for reasons in manifest.get("skipped", {}).values():
            for found in reasons.values():  # an example is a row of a query, which may hold one of its texts
                found["examples"] = [redacted(example) for example in found["examples"]]
        return manifest

    def finish(self, manifest: Manifest, report: str) -> None:
        self.run.finish(manifest, report)


@contextmanager
def attempt(
    spark: SparkSession | None,
    config: Config,
    command: str,
    run_id: str | None = None,
    as_of: date | None = None,
    force: bool = False,
) -> Iterator[Attempt]:
    """Hold a run's folder. If `.run.finished`, it is as it was left; otherwise it is empty and ready to be written.

    With `force`, a run that the gate refused before it made any lists starts over, for the same night.
    """
    publishes = command in PUBLISHING_COMMANDS
    with hiding(config):
        if publishes:
            _check_night(as_of)
            with suppress(OSError):  # the next check explains an output that cannot be used
                make_room(Output(config.output.path, spark), config.output, spare=run_id)
        check_output(config, spark, as_of)
        output = Output(config.output.path, spark)
        if publishes and spark and config.output.table:
            check_table(spark, config.output.table, output.folder)
        if publishes and spark:
            check_exports(config.export, spark)
        run = output.run(_fresh_id() if run_id is None else run_id, "runs" if publishes else "evaluations")
        with run.lock.holding(wait=False), timed_steps() as timings:
            if run.finished and (made_by := run.read().manifest["command"]) != command:
                raise InputError(f"Run id {run.id} is taken by `novrec {made_by}`.\nChoose another.")
            if force and publishes and run.finished and not run.has_lists:
                as_of = as_of or _date(run.manifest["as_of"])
                run.clear()
            header = _header(run.id, command, as_of)
            if run.finished:
                log.info("Run %s is already finished, so it is not computed again.", run.id)
            with _verdict_on_failure(run):
                previous = None if run.finished else _start(run, header, publishes)
                yield Attempt(run, config, header, timings, previous)
                if not publishes:
                    run.record("done", f"The results are in {run.folder}.")


def _date(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None


def _check_night(as_of: date | None) -> None:
    today = datetime.fromisoformat(now()).date()
    if as_of and as_of > latest_night(today):
        raise InputError(
            f"--as-of is {as_of}, but today is {today}. Such a run would hold back every night until then.\n"
            "Give the night that the run stands for."
        )


def _header(run_id: str, command: str, as_of: date | None) -> Header:
    started = now()
    return {
        "format_version": FORMAT_VERSION,
        "run_id": run_id,
        "command": command,
        "as_of": as_of.isoformat() if as_of else None,
        "night": (as_of or datetime.fromisoformat(started).date()).isoformat(),  # in UTC, as `{date}` is
        "started": started,
        "model_started": started,
        "previous_run": None,
    }


def _start(run: Run, header: Header, publishes: bool) -> Run | None:
    if not run.is_ours and any(not name.startswith(".") for name in run.folder.names()):
        raise InputError(f"{run.folder} holds files that novrec did not write.\nMove them, or choose another run id.")
    with run.output.lock.holding(wait=True):
        previous = run.output.published() if publishes else None
        header["previous_run"] = previous.id if previous else None
        if header["command"] == "recommend":
            # It follows the run that it serves from, so that hourly lists never hold back the next night's model.
            served = run.output.require_published().manifest
            header["night"] = header["as_of"] or night_of(served).isoformat()
            header["model_started"] = served["model_started"]
        run.folder.write_json(HEADER, header)
    run.record("running", "The run has not ended. If its driver is gone, start it again.", exit_status=None)
    run.clear()
    return previous


@contextmanager
def _verdict_on_failure(run: Run) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        with suppress(Exception):  # the first failure is the one to report
            run.lock.check()
            if not run.is_settled:
                _record_failure(run, stop_behind(error) or error)
        raise


def _record_failure(run: Run, error: BaseException) -> None:
    message = str(error) if isinstance(error, NovrecError | Stopped) else f"{type(error).__name__}: {error}"
    if run.finished and run.output.current_id() == run.id and run.has_lists:
        run.record("published", f"Published run {run.id}. After that: {message}", forced=was_forced(run))
        return
    if run.is_ours and not run.finished:
        with suppress(OSError):
            run.clear()  # on a full disk, this makes room for the verdict
    outcome: Outcome = "refused" if isinstance(error, GateError) else "failed"
    run.record(outcome, message, getattr(error, "exit_status", 1))


def _fresh_id() -> str:
    return f"{datetime.fromisoformat(now()):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


def _library_versions() -> dict[str, str]:
    versions = {}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):  # a package shipped with --py-files has no metadata
            versions[name] = version(name)
    return versions
