"""What each kind of server must be able to do for an export."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeVar

from novrec.config.publishing import ExportSettings
from novrec.errors import NovrecError
from novrec.exports.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, Row

CONNECT_SECONDS = 10
WRITERS = 8  # tasks that write at once. The server also serves a website, and PostgreSQL allows 100 connections

T = TypeVar("T")


class Destination(ABC):
    """One export to one server. A copy travels to the executors with each task, so it holds no connection."""

    def __init__(self, settings: ExportSettings, password: str | None) -> None:
        self.settings, self._password = settings, password
        self._token = uuid.uuid4().hex[:16]  # keeps its staged rows apart from those of any other export

    @abstractmethod
    def reach(self) -> None:
        """Connect and log in."""

    @abstractmethod
    def check(self) -> None:
        """Raise if a name is someone else's or the server cannot be written. It leaves nothing behind."""

    @abstractmethod
    def stage(self, frames: Mapping[Table, DataFrame]) -> None:
        """Clear what crashed exports staged, and have the executors write the rows where no reader looks."""

    @abstractmethod
    def replacing(self, run: Mapping[str, str]) -> AbstractContextManager[Callable[[], object]]:
        """Do all but the last step of replacing the old rows by the staged ones, and give that step as a function.

        The step is quick and atomic. If it is not called, readers keep the old rows. `run` says whose rows they are.
        """

    @abstractmethod
    def tidy(self) -> None:
        """Free the room that the staged or the replaced rows take."""


def written_by_tasks(frame: DataFrame, write: Callable[[Iterator[Row]], T]) -> list[T]:
    """Call `write` on the executors, on each part of the frame. Returns one result a part, however often it ran."""

    def task(rows: Iterable[Row]) -> list[T]:
        try:
            return [write(iter(rows))]
        except Exception as error:
            raise NovrecError(cause_of(error)) from None

    return frame.coalesce(WRITERS).rdd.mapPartitions(task).collect()


def cause_of(error: Exception) -> str:
    """What went wrong, on one line. Spark wraps the failure of a task in two tracebacks."""
    _, in_task, said = str(error).partition(f"{NovrecError.__name__}: ")
    lines = (said if in_task else str(error)).strip().splitlines() or [type(error).__name__]
    is_java = hasattr(error, "java_exception") and not in_task  # its first line only names the call
    return lines[1 if is_java else 0].strip(" :.")
