"""The files that a path stands for, listed once so that a run is not changed by those that arrive later."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import SparkSession

from novrec.config.secrets import redacted
from novrec.errors import InputError
from novrec.storage import Folder

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSION_RATIO = 4  # of the MovieLens and Book-Crossing logs under gzip
BZIP2_BLOCK = 1 << 20  # nothing comes out of less


@dataclass(frozen=True)
class File:
    place: Folder
    root: Folder  # the folder that the path named or matched, or the file's own
    bytes: int
    modified: float

    def __str__(self) -> str:
        return str(self.place)

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePosixPath(self.place.path).suffix.lower())

    @property
    def extension(self) -> str:
        path = PurePosixPath(self.place.path.lower())
        return (path.with_suffix("") if self.compression else path).suffix

    @property
    def unpacked_bytes(self) -> int:
        return self.bytes * (COMPRESSION_RATIO if self.compression else 1)

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as `country=DE` give it."""
        pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", self.place.path[len(self.root.path) :])
        return {unquote(name): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for name, text in pairs}

    def record(self) -> dict[str, Any]:
        modified = datetime.fromtimestamp(self.modified, UTC).isoformat(timespec="seconds")
        return {"path": str(self), "bytes": self.bytes, "modified": modified}

    def read(self, limit: int | None = None) -> Any:
        """Its bytes, unpacked: all of them, or the first few."""
        try:
            source: Any = self.place.path if self.place.is_local else pa.py_buffer(self._fetched(limit))
            with pa.input_stream(source, self.compression) as stream:
                return stream.read(limit)
        except OSError as error:
            raise InputError(
                f"Cannot read {self}: {redacted(str(error))}.\nCheck that it is whole and readable."
            ) from None

    def _fetched(self, limit: int | None) -> Any:
        if limit is None:
            return self.place.read_bytes("")
        system, path = _hadoop(self.place.path, self.place)
        io = self.place.spark._jvm.org.apache.commons.io  # type: ignore[union-attr]
        stream = system.open(path)
        try:
            return io.IOUtils.toByteArray(stream, min(self.bytes, limit + BZIP2_BLOCK * bool(self.compression)))
        finally:
            stream.close()


def files_at(path: str, spark: SparkSession | None, key: str) -> list[File]:
    """The data files of a file, folder or glob, sorted. Like Spark, this skips names that start with `_` or `.`."""
    try:
        place = Folder(path, spark)
        listed = list(_local_files(place) if place.is_local else _remote_files(place))
    except OSError as error:
        raise InputError(f"Cannot list {redacted(path)}: {redacted(str(error))}.\nCheck {key}.") from None
    files = [file for file in listed if not re.search(r"/(\.|_[^/=]*(/|$))", file.place.path[len(file.root.path) :])]
    if not files:
        raise InputError(f"There are no data files at {place}.\nCheck {key}.")
    if not any(file.bytes for file in files):
        raise InputError(f"{redacted(path)} is empty.\nCheck that whatever writes it has finished.")
    return sorted((file for file in files if file.bytes), key=lambda file: file.place.path)


def _local_files(place: Folder) -> Iterator[File]:
    exact = Path(place.path).exists()
    patterns = [] if exact else _alternatives(place.path)
    found = {match for pattern in patterns for match in glob.glob(pattern, recursive=True)}  # noqa: PTH207
    root = _root(place, exact, Path(place.path).is_dir())
    matched = [Path(match) for match in ([place.path] if exact else found)]
    for path in {path for match in matched for path in (match.rglob("*") if match.is_dir() else [match])}:
        if path.is_file():
            status = path.stat()
            yield File(Folder(path), root, status.st_size, status.st_mtime)


def _remote_files(place: Folder) -> Iterator[File]:
    exact = place.exists()
    system, pattern = _hadoop(place.pattern if exact else place.path, place)
    for match in system.globStatus(pattern) or []:
        root, statuses = _root(place, exact, match.isDirectory()), system.listFiles(match.getPath(), True)
        while statuses.hasNext():
            status = statuses.next()
            inside = status.getPath().toString().removeprefix(root.path).lstrip("/")
            yield File(root / inside, root, status.getLen(), status.getModificationTime() / 1000)


def _root(place: Folder, exact: bool, is_folder: bool) -> Folder:
    """The folder below which names count: as partitions, or as hidden."""
    fixed = place.path if exact else re.split(r"[*?\[{]", place.path)[0]
    return place if exact and is_folder else Folder(fixed.rpartition("/")[0] or "/", place.spark)


def _alternatives(pattern: str) -> list[str]:
    """Hadoop's globs have `{a,b}`, which Python's lack."""
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [whole for choice in braces[1].split(",") for whole in _alternatives(before + choice + after)]


def _hadoop(path: str, place: Folder) -> tuple[Any, Any]:
    spark: Any = place.spark
    located = spark._jvm.org.apache.hadoop.fs.Path(path)
    return located.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()), located
