"""The output folder, and the runs in it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal

from novrec.config.lists import MAIN
from novrec.config.secrets import redacted
from novrec.errors import InputError
from novrec.manifest import Header, Manifest, Outcome, Verdict
from novrec.progress import log
from novrec.runs.locks import lock_at
from novrec.storage import Folder

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import SparkSession

FORMAT_VERSION = 2

CURRENT = "CURRENT"
HEADER = "started.json"  # written first; it marks a folder as novrec's
MANIFEST = "manifest.json"  # written last; it marks a run as finished
LIST_TABLES = ("recommendations", "placements", "similar_items", "bought_together", "popular")
PARTS = (MANIFEST, *LIST_TABLES, "metrics", "outcomes", "model", "report.html")
STUDY_PARTS = ("trade-off.svg", "config.toml")  # of a sweep and of a tuning

# One path segment on every store, which neither Spark (_ and .) nor a shell (-) treats specially.
RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+=-]{0,127}")

Shelf = Literal["runs", "evaluations"]


class Output:
    """What `output.path` holds. A local one needs no session."""

    def __init__(self, path: str, spark: SparkSession | None = None) -> None:
        self.folder = Folder(path, spark)
        self.lock = lock_at(self.folder / "locks/publishing.lock")

    def run(self, run_id: str, shelf: Shelf = "runs") -> Run:
        if not RUN_ID.fullmatch(run_id):
            raise InputError(
                f"{run_id!r} cannot be a run id.\n"
                "Use up to 128 letters, digits and . _ + = -, and start with a letter or a digit."
            )
        return Run(self, run_id, shelf)

    def runs(self, shelf: Shelf = "runs") -> list[Run]:
        """The runs that this version of novrec can answer for, oldest first."""
        found = []
        for name in filter(RUN_ID.fullmatch, (self.folder / shelf).names()):
            run = self.run(name, shelf)
            try:
                if run.is_ours:
                    run.read()
                    found.append(run)
            except InputError as error:
                log.warning("Leaving run %s aside. %s", name, error)
        return sorted(found, key=lambda run: run.order)

    def current_id(self) -> str | None:
        if not self.folder.exists(CURRENT):
            return None
        return self.folder.read_bytes(CURRENT).decode(errors="replace").strip()

    def published(self) -> Run | None:
        """The run that CURRENT names, or None before the first one."""
        run_id = self.current_id()
        if run_id is None:
            return None
        run = Run(self, run_id, "runs")
        if not (RUN_ID.fullmatch(run_id) and run.finished):
            raise InputError(
                f"{self.folder / CURRENT} names {run_id!r}, which is not a finished run.\n"
                "Publish one with `novrec rollback --to ID`, or delete that file to start afresh."
            )
        return run.read()

    def require_published(self) -> Run:
        if run := self.published():
            return run
        raise InputError(f"Nothing is published in {self.folder}.\nCheck output.path, or start with `novrec run`.")


class Run:
    """One run's folder, which never changes once it is finished, and its verdict, which is kept outside it."""

    def __init__(self, output: Output, run_id: str, shelf: Shelf) -> None:
        self.output, self.id = output, run_id
        self.folder = output.folder / shelf / run_id
        self.lock = lock_at(output.folder / f"locks/{shelf}/{run_id}.lock")
        self._parts = PARTS if shelf == "runs" else (*PARTS, *STUDY_PARTS)
        self._verdicts = output.folder / ("verdicts" if shelf == "runs" else f"verdicts/{shelf}")

    @property
    def is_ours(self) -> bool:
        """A copy that someone made under another name is theirs."""
        return self.folder.exists(HEADER) and read_record(self.folder, HEADER).get("run_id") == self.id

    @property
    def finished(self) -> bool:
        return self.folder.exists(MANIFEST)

    @property
    def has_lists(self) -> bool:
        """False for an unfinished run, and for one that the gate refused before it trained."""
        return "model_run" in self.manifest

    @cached_property
    def manifest(self) -> Manifest:
        """The manifest, or for an unfinished run its header: the keys that were known at the start."""
        return read_record(self.folder, MANIFEST if self.finished else HEADER)

    def table_if_whole(self, name: str) -> pa.Table | None:
        """One of the run's tables, or None if it is missing or damaged. That must not fail a later night."""
        try:
            table = self.folder.read_table(name)
        except (OSError, ValueError):  # Arrow's errors are these
            return None
        return table if table.num_columns else None

    def read(self) -> Run:
        """The run, once its manifest is known to be readable."""
        _ = self.manifest
        return self

    @property
    def order(self) -> tuple[str, ...]:
        return order_of(self.manifest)

    @property
    def has_verdict(self) -> bool:
        return self._stored_verdict() is not None

    @property
    def verdict(self) -> Verdict:
        return self._stored_verdict() or self._verdict("failed", "The run left no verdict.", 1, forced=False)

    def _stored_verdict(self) -> Verdict | None:
        """A damaged one counts as lost, and is made again from CURRENT."""
        try:
            return read_record(self._verdicts, f"{self.id}.json")
        except (FileNotFoundError, InputError):
            return None

    @property
    def outcome(self) -> Outcome:
        return self.verdict["outcome"]

    @property
    def is_settled(self) -> bool:
        """Whether repeating the run has nothing left to do. A refused one can still be forced."""
        return self.finished and self.outcome in ("done", "published", "superseded", "withdrawn")

    def record(self, outcome: Outcome, message: str, exit_status: int | None = 0, forced: bool = False) -> None:
        self._verdicts.write_json(f"{self.id}.json", self._verdict(outcome, message, exit_status, forced))

    def _verdict(self, outcome: Outcome, message: str, exit_status: int | None, forced: bool) -> Verdict:
        gate = self.manifest.get("gate") if self.finished else None
        checks = gate.get("checks", []) if gate else []
        return {
            "format_version": FORMAT_VERSION,
            "run_id": self.id,
            "outcome": outcome,
            "exit_status": exit_status,
            "message": redacted(message),
            "forced": forced,
            "unchecked": [check["detail"] for check in checks if check["result"] == "not made"],
            "time": now(),
        }

    def finish(self, manifest: Manifest, report: str) -> None:
        """Write the last two files. After this the folder never changes."""
        self.lock.check()
        self.folder.write_bytes("report.html", report.encode())
        self.folder.write_json(MANIFEST, manifest)
        vars(self).pop("manifest", None)

    def clear(self) -> None:
        """Delete what novrec wrote. The manifest goes first, so that a half-deleted run never looks finished."""
        for part in self._parts:
            self.folder.delete(part)
        vars(self).pop("manifest", None)

    def remove(self) -> None:
        self.clear()
        self._verdicts.delete(f"{self.id}.json")
        self.folder.delete(HEADER)
        if not self.folder.names():
            self.folder.delete()


def order_of(header: Header) -> tuple[str, ...]:
    """Runs are ordered by the night that they stand for, then by the age of their model, then by their own."""
    return night_of(header).isoformat(), header["model_started"], header["started"]


def night_of(header: Header) -> date:
    """A run that claims a night in its own future counts for the last night before it, so it holds back no other."""
    night, started = date.fromisoformat(header["night"]), datetime.fromisoformat(header["started"]).date()
    return night if night <= latest_night(started) else started - timedelta(days=1)


def latest_night(today_in_utc: date) -> date:
    """East of Greenwich it may be tomorrow already."""
    return today_in_utc + timedelta(days=1)


def changed_settings(one: dict[str, Any], other: dict[str, Any], keys: Iterable[str]) -> list[str]:
    """Those of the dotted keys on which two stored configs differ. A missing key equals one that is off."""

    def value(config: Any, key: str) -> Any:
        return reduce(lambda table, name: (table or {}).get(name), key.split("."), config) or None

    return [key for key in keys if value(one, key) != value(other, key)]


def list_settings(config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """From a stored config, all that decides each kind of list, by the keys of `Config.list_tables`."""
    lists = config["lists"]
    arms = {f"arms.{name}": arm for name, arm in config.get("arms", {}).items()}
    placements = {f"placements.{name}": table for name, table in config.get("placements", {}).items()}
    shared = {f"{MAIN}.{name}": lists[name] for name in ("allow", "deny")}
    return {
        key: {name: value for name, value in (table | shared).items() if value and name != "share"}
        for key, table in ((arms or {MAIN: lists | {"novelty": config["novelty"]}}) | placements).items()
    }


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def read_record(folder: Folder, name: str) -> Any:
    """A JSON file that novrec stored, unless a newer format wrote it."""
    try:
        record = folder.read_json(name)
        newer = record["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / name} is damaged, or novrec did not write it.\nRestore or delete it.") from None
    if newer:
        raise InputError(
            f"{folder / name} has format version {record['format_version']}, and this novrec reads up to "
            f"{FORMAT_VERSION}.\nUpgrade novrec, or use another folder."
        )
    return record
