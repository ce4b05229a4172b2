"""The failures that a user can act on. Each message says what is wrong and what to do."""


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
