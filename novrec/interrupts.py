"""Ctrl-C and SIGTERM as an exception, so that a run writes its verdict and frees its locks."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from novrec.errors import Stopped, stop_behind

before_stopping: list[Callable[[], None]] = []  # called in the main thread, wherever a signal finds it


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()  # no other thread may handle signals
    numbers = [each for each in (signal.SIGINT, signal.SIGTERM) if is_main and signal.getsignal(each) != signal.SIG_IGN]

    def stop(number: int, frame: object) -> None:
        for each in numbers:
            signal.signal(each, signal.SIG_DFL)  # a second signal ends the process at once
        for prepare in before_stopping:
            prepare()
        raise Stopped(number)

    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    except Exception as error:
        if stopped := stop_behind(error):
            raise stopped from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
