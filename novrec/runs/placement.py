"""Whether the output can go where the config puts it."""

from __future__ import annotations

import os
import uuid
from datetime import date
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from novrec.config import Config
from novrec.errors import InputError
from novrec.storage import Folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def check_output(config: Config, spark: SparkSession | None, as_of: date | None = None) -> None:
    """Fail now, not after training, if the output is inside an input or cannot be written."""
    try:
        output = Folder(config.output.path, spark)
        for name, each in config.inputs.items():
            if (path := each.path) and _is_inside(output, Folder(path.replace("{date}", str(as_of)), spark)):
                raise InputError(
                    f"output.path ({config.output.path}) is inside {name}.path ({path}), so a run would read what "
                    "earlier runs wrote.\nSet output.path to a folder outside it."
                )
        probe = f".probe-{uuid.uuid4().hex}"
        output.write_bytes(probe, b"")
        output.delete(probe)
    except OSError as error:
        raise InputError(
            f"output.path ({config.output.path}) cannot be used: {error}\nSet it to a folder that this job may write."
        ) from error


def _is_inside(output: Folder, pattern: Folder) -> bool:
    """Whether the output is, or is below, something that the input's path or glob names."""
    mine, theirs = _parts(output), _parts(pattern)
    return len(theirs) <= len(mine) and all(a == b or fnmatchcase(a, b) for a, b in zip(mine, theirs, strict=False))


def _parts(folder: Folder) -> list[str]:
    return (os.path.realpath(folder.path) if folder.is_local else folder.path).rstrip("/").split("/")
