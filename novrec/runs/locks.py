"""Locks that outlive no holder: the operating system's on a local disk, and a renewed lease on other stores."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from novrec.config.secrets import redacted
from novrec.errors import NovrecError
from novrec.progress import log
from novrec.storage import Folder
from novrec.storage.hadoop import HadoopStore

LEASE_SECONDS = 90.0  # well above a driver's longest garbage collection, and the skew of synchronised clocks
RENEWALS_PER_LEASE = 9


class BusyError(NovrecError):
    """Another live process holds the lock."""


class DiskLock:
    def __init__(self, path: str) -> None:
        self._path = Path(path)

    @contextmanager
    def holding(self, wait: bool) -> Iterator[None]:
        try:
            with filelock.FileLock(self._path, blocking=wait):
                yield
        except filelock.Timeout:
            raise BusyError(f"Another attempt holds {self._path}. Wait for it to end, or stop it.") from None

    def is_held(self) -> bool:
        try:
            if self._path.exists():
                with self.holding(wait=False):
                    pass
        except BusyError:
            return True
        return False

    def check(self) -> None:
        """The operating system never takes a lock from a live process."""


class Lease:
    """A file that its holder keeps rewriting. Once that stops, the next attempt takes it over."""

    def __init__(self, store: HadoopStore, path: str) -> None:
        self._store, self._path = store, path
        self._token = uuid.uuid4().bytes

    @contextmanager
    def holding(self, wait: bool) -> Iterator[None]:
        self._acquire(wait)
        self._renew()
        released = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=[released], daemon=True)
        renewer.start()
        try:
            yield
        finally:
            released.set()
            renewer.join()
            if self._is_mine():
                self._store.delete(self._path)

    def is_held(self) -> bool:
        return time.time() - self._renewed() < LEASE_SECONDS

    def check(self) -> None:
        """Stop a holder that stalled for longer than its lease, before it does anything that readers would see."""
        if not self._is_mine():
            raise BusyError(f"Another attempt took over {self._path}, so this one stops.")

    def _acquire(self, wait: bool) -> None:
        first_seen = None
        while not self._store.create_new(self._path):
            if not self.is_held():
                self._store.delete(self._path)
                continue
            if first_seen is None:
                first_seen = self._renewed()
                log.info(
                    "Waiting for %s. If its holder is dead, it lapses within %.0f s.",
                    redacted(self._path),
                    LEASE_SECONDS,
                )
            elif self._renewed() > first_seen and not wait:
                raise BusyError(f"Another attempt holds {self._path}. Wait for it to end, or stop it.")
            time.sleep(min(1, LEASE_SECONDS / RENEWALS_PER_LEASE))

    def _renew_until(self, released: threading.Event) -> None:
        while not released.wait(LEASE_SECONDS / RENEWALS_PER_LEASE):
            try:
                if self._is_mine():
                    self._renew()
            except OSError as error:
                log.warning("Could not renew a lock, and will try again: %s", error)

    def _renew(self) -> None:
        with self._store.writing(self._path) as file:
            file.write_bytes(self._token)

    def _renewed(self) -> float:
        try:
            return self._store.modified(self._path)
        except FileNotFoundError:
            return 0

    def _is_mine(self) -> bool:
        try:
            with self._store.reading(self._path) as file:
                return file.read_bytes() == self._token
        except FileNotFoundError:
            return False


def lock_at(place: Folder) -> DiskLock | Lease:
    return Lease(place.store, place.path) if isinstance(place.store, HadoopStore) else DiskLock(place.path)
