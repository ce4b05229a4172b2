"""The failures that a user can act on. Each message says what is wrong and what to do."""

import signal


class NovrecError(Exception):
    """A failure that is reported by its message, without a traceback."""

    exit_status = 1


class InputError(NovrecError):
    """The config or the data cannot be used as given."""

    exit_status = 2


class DivergedError(InputError):
    """Training ran away with the settings it was given."""


class GateError(NovrecError):
    """The run finished, but its lists were not fit to publish."""

    exit_status = 3


class Stopped(BaseException):
    """Ctrl-C or SIGTERM.

    It is no `KeyboardInterrupt`. On one of those, Py4J has the JVM close every connection a moment later, which can cut
    off the calls that write the verdict and stop Spark.
    """

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.exit_status = 128 + number  # as a shell reports it


def stop_behind(error: BaseException | None) -> Stopped | None:
    """The signal that led to an error, if one did. It may have stopped the JVM too, so that cleaning up fails."""
    while error is not None and not isinstance(error, Stopped):
        error = error.__context__
    return error
