"""Folders with a transaction log. Their files also hold rows that were deleted, or never committed."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar
from urllib.parse import unquote

from novrec.errors import InputError
from novrec.storage import Folder
from novrec.storage.files import Listed

TABLE_LOGS = {"_delta_log": "delta", ".hoodie": "hudi", "metadata": "iceberg"}
SINK_LOG = "_spark_metadata"  # of Structured Streaming

File = TypeVar("File", bound=Listed)


def table_format(files: Sequence[Listed], name: str, *, named: bool) -> str | None:
    """The format of the table whose own folder was listed. A part of a table, or a `named` file format, is refused."""
    for folder, log in _logs([file for file in files if not file.place.path.endswith(".csv")], TABLE_LOGS):
        form = TABLE_LOGS[log]
        if form == "iceberg" and not any(".metadata.json" in each for each in (folder / log).names()):
            continue
        if not named and form != "iceberg" and any(file.below_root.startswith(f"/{log}/") for file in files):
            return form
        whole = f"{name}.table to its name" if form == "iceberg" else f'{name}.path = "{folder}" with no `format`'
        raise InputError(
            f"{name}.path reads files of the {form.title()} table at {folder}, which may hold deleted rows.\n"
            f"Read the table itself: set {whole}, and choose rows with {name}.query."
        )
    return None


def committed(files: Sequence[File]) -> list[File]:
    """Without the files that a streaming sink has not committed."""
    for folder, log in _logs(files, [SINK_LOG]):
        batches = [name for name in (folder / log).names() if re.fullmatch(r"\d+(\.compact)?", name)]
        entries = (line for name in batches for line in (folder / log).read_bytes(name).splitlines()[1:])
        # The paths are absolute, and the folder may have been moved. A file's own name has a UUID.
        done, inside = {unquote(json.loads(line)["path"]).rpartition("/")[2] for line in entries}, folder.path + "/"
        files = [f for f in files if not f.place.path.startswith(inside) or f.place.path.rpartition("/")[2] in done]
    return list(files)


def _logs(files: Sequence[Listed], names: Collection[str]) -> Iterator[tuple[Folder, str]]:
    """Each folder above any of the files that has a log with one of the names. A partition's folder has none."""
    paths = {file.place.uri.rpartition("/")[0] for file in files}
    above = {path[: part.end()] for path in paths for part in re.finditer(r"(?<=/)[^/=]+(?=/|$)", path)}
    for path in sorted(above):
        with suppress(OSError):  # the job may have no right to look above its input
            folder = Folder(path, files[0].place.spark)
            yield from [(folder, name) for name in names if folder.exists(name)]
