"""The data files that a path stands for, listed once so that a run is not changed by those that arrive later."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import SparkSession

from novrec.config.inputs import Input
from novrec.config.secrets import redacted
from novrec.errors import InputError
from novrec.inputs.transactions import committed, table_format
from novrec.progress import log
from novrec.storage import Folder
from novrec.storage.files import Listed, listed

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
ALIASES = {"tsv": "csv", "dat": "csv", "jsonl": "json", "ndjson": "json"}
EXTENSIONS = {"csv": "csv", "tab": "csv", "json": "json", "parquet": "parquet", "orc": "orc", "avro": "avro"} | ALIASES
SIGNATURES = {b"PAR1": "parquet", b"ORC\x11": "orc", b"ORC\n": "orc", b"Obj\x01": "avro", b"{": "json"}
UNREADABLE = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xfd7zXZ", b"\x1f\x8b")  # zip, old Excel, xz, gzip
UNFINISHED = ("._COPYING_", ".tmp")  # as `hadoop fs -put` and Flume name a file until it is whole
READERS = 16  # an object store answers slowly, but many requests at a time

T = TypeVar("T")


class File(Listed):
    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePosixPath(self.place.path).suffix.lower())

    @property
    def unpacked_bytes(self) -> int:
        """An estimate. Gzip packs the MovieLens and Book-Crossing logs to a quarter."""
        return self.bytes * (4 if self.compression else 1)

    @property
    def extension(self) -> str:
        path = PurePosixPath(self.place.path.lower())
        return (path.with_suffix("") if self.compression else path).suffix[1:]

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as `country=DE` give it."""
        pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", self.below_root)
        return {unquote(name): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for name, text in pairs}

    def record(self) -> dict[str, Any]:
        modified = datetime.fromtimestamp(self.modified, UTC).isoformat(timespec="seconds")
        return {"path": str(self), "bytes": self.bytes, "modified": modified}

    def read(self, limit: int | None = None) -> Any:
        """Its bytes, unpacked: all of them, or the first few."""
        with reading_file(self):
            source = self.opened() if limit else pa.py_buffer(self.place.read_bytes(""))
            return pa.input_stream(source, self.compression).read(limit)


@contextmanager
def reading_file(file: File | str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {file}: {redacted(str(error))}\nCheck that it is whole.") from None


def files_at(name: str, settings: Input, spark: SparkSession | None) -> tuple[list[File], str]:
    """The data files of a file, folder or glob, sorted, and their format."""
    path, form = settings.path or "", (settings.format or "").lower()
    try:
        found = listed(Folder(path, spark))
        if not form or form in EXTENSIONS:
            form = table_format(found, name, named=bool(form)) or form
        # Like Spark, this skips names that start with `_` or `.`.
        visible = [File(**vars(file)) for file in found if not re.search(r"/(\.|_[^/=]*(/|$))", file.below_root)]
        files = [file for file in committed(visible) if path.endswith(UNFINISHED) or not str(file).endswith(UNFINISHED)]
    except OSError as error:
        raise InputError(f"Cannot list {redacted(path)}: {redacted(str(error))}.\nCheck {name}.path.") from None
    if unfinished := sorted({*map(str, visible)} - {*map(str, files)}):
        log.warning("%s.path: skipped %d unfinished files, such as %s", name, len(unfinished), unfinished[0])
    if not files:
        raise InputError(f"There are no data files at {Folder(path, spark)}.\nCheck {name}.path.")
    if not (files := [file for file in files if file.bytes]):
        raise InputError(f"{redacted(path)} is empty.\nCheck that whatever writes it has finished.")
    return files, ALIASES.get(form, form) or _format_of(files, name)


def of_each(files: Sequence[File], function: Callable[[File], T]) -> list[T]:
    with ThreadPoolExecutor(READERS) as pool:
        return list(pool.map(function, files))


def _format_of(files: Sequence[File], name: str) -> str:
    forms = {EXTENSIONS.get(file.extension): file for file in files}
    if len(forms) > 1:
        raise InputError(
            f"{name}.path has files of several kinds: {' and '.join(map(str, forms.values()))}.\n"
            f"Narrow it with a glob, such as *.csv, or set {name}.format."
        )
    start = files[0].read(8).removeprefix(codecs.BOM_UTF8)
    if start.startswith(UNREADABLE):
        raise InputError(
            f"{files[0]} is a workbook or an archive.\n"
            "Save it as CSV or Parquet. Text may be packed, if its name ends in .gz or .bz2."
        )
    return next(iter(forms)) or next((form for sign, form in SIGNATURES.items() if start.startswith(sign)), "csv")
