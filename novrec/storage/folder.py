"""A folder, with the same few verbs wherever it lives."""

from __future__ import annotations

import copy
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novrec.config.secrets import safe_path
from novrec.errors import InputError
from novrec.storage.hadoop import HadoopStore, qualified
from novrec.storage.local import LocalStore

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import SparkSession

_FILE_SCHEME = re.compile(r"^file:(//)?", re.IGNORECASE)


def needs_spark(path: str) -> bool:
    """Whether a path names a store that only Hadoop's file systems reach."""
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*:/", path)) and not _FILE_SCHEME.match(path)


class Folder:
    """A folder that need not exist yet. It is for the driver: executors reach it by `uri`.

    A path without a scheme is on the session's default file system, or on the local one where there is no session.
    A failure of the store is an `OSError`.
    """

    def __init__(self, path: str | Path, spark: SparkSession | None = None) -> None:
        self.spark = spark
        self.path = qualified(str(path), spark) if spark else str(path)
        self.store: LocalStore | HadoopStore
        if not needs_spark(self.path):
            # Python's working directory, not the JVM's, which stays where the session started.
            self.path, self.store = os.path.abspath(_FILE_SCHEME.sub("", str(path))), LocalStore()  # noqa: PTH100
        elif spark:
            self.store = HadoopStore(self.path, spark)
        else:
            raise InputError(f"{safe_path(str(path))} can only be reached through Spark. Pass a session.")

    def __truediv__(self, name: str) -> Folder:
        child = copy.copy(self)
        child.path = self._at(name)
        return child

    def __str__(self) -> str:
        return safe_path(self.path)

    @property
    def is_local(self) -> bool:
        return isinstance(self.store, LocalStore)

    @property
    def uri(self) -> str:
        """The folder as Spark spells it, which is without percent-encoding."""
        return f"file://{self.path}" if self.is_local else self.path

    @property
    def pattern(self) -> str:
        """`uri` for Spark's readers, which take brackets and stars for a glob."""
        return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", self.uri)

    def exists(self, name: str = "") -> bool:
        return self.store.exists(self._at(name))

    def names(self) -> list[str]:
        """What the folder holds, sorted. A missing folder holds nothing."""
        return sorted(self.store.names(self.path)) if self.exists() else []

    def delete(self, name: str = "") -> None:
        """Remove a file or a whole folder, if it is there."""
        self.store.delete(self._at(name))

    def read_bytes(self, name: str) -> bytes:
        with self.store.reading(self._at(name)) as file:
            return file.read_bytes()

    def write_bytes(self, name: str, content: bytes) -> None:
        """Like every write here, it makes the folder if need be, and readers see the old file or all of the new."""
        with self.store.writing(self._at(name)) as file:
            file.write_bytes(content)

    def read_json(self, name: str) -> Any:
        return json.loads(self.read_bytes(name))

    def write_json(self, name: str, value: Any) -> None:
        self.write_bytes(name, json.dumps(value, indent=2, allow_nan=False, default=_plain).encode() + b"\n")

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """A Parquet file or a folder of parts."""
        import pyarrow.parquet as pq

        with self.store.reading(self._at(name)) as path:
            return pq.read_table(path, columns=columns, partitioning=None)

    def write_table(self, name: str, table: pa.Table) -> None:
        """Write one Parquet file. The name may lead through folders, as in `metrics/part-0.parquet`."""
        import pyarrow.parquet as pq

        with self.store.writing(self._at(name)) as file:
            # Looking for repeated values takes most of the time, and seldom pays for numbers.
            pq.write_table(table, file, use_dictionary=[each.name for each in table.schema if each.type == "string"])

    def _at(self, name: str) -> str:
        return f"{self.path.rstrip('/')}/{name}" if name else self.path


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's, and dates as text."""
    return value.tolist() if hasattr(value, "tolist") else value.isoformat()
