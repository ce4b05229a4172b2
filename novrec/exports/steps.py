"""The steps of an export, which are the same for every server.

1. *Stage*: the executors write the new rows where no reader looks. This takes the time, and is what may fail.
2. *Switch*: one atomic step on each server puts them in place of the old ones.
3. *Tidy*: the room of the old rows is freed.

Every server is staged before any is switched, so a failure seldom leaves anything to undo.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from novrec.config.publishing import ExportSettings
from novrec.config.secrets import redacted, safe_path
from novrec.errors import InputError, NovrecError
from novrec.exports.destination import Destination, cause_of
from novrec.exports.tables import frames_of
from novrec.progress import log, step
from novrec.storage import Folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class ExportError(NovrecError):
    """A server did not take the lists."""


def check_exports(exports: Sequence[ExportSettings], spark: SparkSession) -> None:
    """Fail now, not after training, if a library is missing or a server cannot be reached or written."""
    for settings in exports:
        if settings.password_env and not settings.password:
            raise InputError(f"{described(settings)} has its password in {settings.password_env}, which is not set.")
        try:
            _destination(settings, settings.password).check()
            _reach_from_an_executor(settings, spark)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{described(settings)} cannot be used: {cause_of(error)}.\nCheck its url, that its user may write, "
                f"and the password, which is read from {settings.password_variable}."
            ) from None


@contextmanager
def staged(
    exports: Sequence[ExportSettings], folder: Folder, run: Mapping[str, str]
) -> Iterator[dict[ExportSettings, Callable[[], object]]]:
    """Stage a run's folder on every server. Gives each export's switch, to call, and tidies afterwards."""
    destinations = {settings: _destination(settings, settings.password) for settings in exports}
    frames = frames_of(folder) if exports else {}
    with ExitStack() as stack:
        for settings, destination in destinations.items():
            stack.callback(_tidy, destination)
            with step(f"Exporting to {safe_path(settings.url)}"), _explained(settings):
                destination.stage(frames)
        switches: dict[ExportSettings, Callable[[], object]] = {}
        for settings, destination in destinations.items():
            with step(f"Replacing the lists at {safe_path(settings.url)}"), _explained(settings):
                switches[settings] = _explained(settings)(stack.enter_context(destination.replacing(run)))
        yield switches


def export(exports: Sequence[ExportSettings], folder: Folder, run: Mapping[str, str]) -> None:
    """Take all three steps, where nothing else has to move with them."""
    with staged(exports, folder, run) as switches:
        for switch in switches.values():
            switch()


def described(settings: ExportSettings) -> str:
    return f'The export "{settings.name}" to {safe_path(settings.url)}'


def _destination(settings: ExportSettings, password: str | None) -> Destination:
    try:
        if settings.server == "postgresql":
            from novrec.exports.postgresql import PostgreSQL

            return PostgreSQL(settings, password)
        from novrec.exports.redis import Redis

        return Redis(settings, password)
    except ImportError as error:
        raise InputError(
            f"{described(settings)} needs novrec's {settings.server} extra ({cause_of(error)}).\n"
            f"In novrec's source folder, run `pip install '.[{settings.server}]'`, for the driver and the executors."
        ) from None


def _reach_from_an_executor(settings: ExportSettings, spark: SparkSession) -> None:
    """Executors may have other libraries and another network than the driver, and never have its environment."""
    password = settings.password

    def failure(_: int) -> str | None:
        try:
            _destination(settings, password).reach()
        except Exception as error:
            return str(error) if isinstance(error, InputError) else cause_of(error)
        return None

    if cause := spark.sparkContext.parallelize([0], 1).map(failure).collect()[0]:
        raise InputError(f"{described(settings)} can be used by the driver, but not by the executors:\n{cause}")


@contextmanager
def _explained(settings: ExportSettings) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise ExportError(redacted(f"{described(settings)} failed: {cause_of(error)}.")) from None


def _tidy(destination: Destination) -> None:
    try:
        destination.tidy()
    except Exception as error:
        cause = redacted(cause_of(error))
        log.warning("%s was not tidied, which the next run will do: %s.", described(destination.settings), cause)
