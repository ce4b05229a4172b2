"""An export to Redis: one hash for each table, whose fields are ids and whose values are whole lists in JSON.

A few hashes can be renamed in one transaction, which a key for each user could not. So a reader needs one command and
no pointer to follow, and the old lists are gone as soon as the new ones are in place.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any

import redis
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from novrec.config.publishing import ExportSettings
from novrec.errors import InputError, NovrecError
from novrec.exports.destination import CONNECT_SECONDS, Destination, written_by_tasks
from novrec.exports.tables import RECOMMENDATIONS, TABLES, Table
from novrec.progress import log

FIELDS_AT_ONCE = 500  # about a megabyte of lists, which keeps the website's own commands waiting for a millisecond
REPLY_SECONDS = 60


class Redis(Destination):
    def __init__(self, settings: ExportSettings, password: str | None) -> None:
        super().__init__(settings, password)
        self._record, self._run = f"{settings.name}:novrec", f"{settings.name}:run"
        self._written: dict[Table, int] = {}

    def reach(self) -> None:
        with self._connect() as server:
            server.exists(self._record)

    def check(self) -> None:
        first, second, *_ = self._staged_keys(self._token)
        with self._connect() as server:
            self._owned(server)
            with server.pipeline() as trial:
                trial.watch(first)
                trial.multi()
                trial.set(first, "").hset(second, mapping={"": ""}).rename(second, first).unlink(first).execute()
            with suppress(redis.ResponseError):  # not every user may ask
                memory = server.info("memory")
                if memory.get("maxmemory") and memory.get("maxmemory_policy", "").startswith("allkeys"):
                    log.warning("Redis may evict the exported lists. Set its maxmemory-policy to noeviction.")

    def stage(self, frames: Mapping[Table, DataFrame]) -> None:
        with self._connect() as server:
            self._owned(server)
            if crashed := server.hget(self._record, "staging"):
                self._abandon(server, crashed)
            server.hset(self._record, mapping={"made_by": "novrec", "staging": self._token})
        for table, frame in frames.items():
            self._written[table] = sum(written_by_tasks(_fields(frame, table), partial(self._write, table)))

    def _write(self, table: Table, rows: Iterator[Row]) -> int:
        """One attempt at a task. Another attempt sets the same fields to the same values."""
        key, count = self._staged_key(self._token, table), 0
        with self._connect() as client:
            while fields := {row[0]: row[1] for row in islice(rows, FIELDS_AT_ONCE)}:
                with client.pipeline() as server:
                    self._watch(server)  # a straggler must not make the key again once it has been renamed
                    server.multi()
                    (server.hset(key, mapping=fields) if table.lookup else server.set(key, fields[""])).execute()
                count += len(fields)
        return count

    @contextmanager
    def replacing(self, run: Mapping[str, str]) -> Iterator[Callable[[], object]]:
        # Redis undoes no part of a transaction. So all is checked first, and any change after that cancels the whole.
        with self._connect() as client, client.pipeline() as server:
            self._watch(server, *self._staged_keys(self._token), *self._live_keys())
            old, renamed = self._owned(server), {}
            for table, written in self._written.items():
                key = self._staged_key(self._token, table)
                if (found := server.hlen(key) if table.lookup else server.exists(key)) != written:
                    raise NovrecError(f"{written:,} entries of {table.name} were staged, and Redis now has {found:,}")
                if written:
                    renamed[key] = self._live_key(table)
            server.multi()
            if old:
                server.unlink(*old)  # frees them in the background, where RENAME would stall the server
            for key, live in renamed.items():
                server.rename(key, live)
            server.hset(self._run, mapping=dict(run))
            server.hset(self._record, "live", json.dumps([*renamed.values(), self._run]))
            server.hdel(self._record, "staging")
            yield server.execute

    def tidy(self) -> None:
        with self._connect() as server:
            self._abandon(server, self._token)

    def _abandon(self, server: Any, token: str) -> None:
        """Remove an export's staged keys. This is no transaction, which a full server would refuse."""
        server.unlink(*self._staged_keys(token))  # first, so that a crash here leaves no keys without a record
        if self._read_record(server).get("staging") == token:
            server.hdel(self._record, "staging")
            server.unlink(*self._staged_keys(token))  # what its tasks wrote in between

    def _connect(self) -> Any:
        return redis.Redis.from_url(
            self.settings.url,
            password=self._password,
            decode_responses=True,
            socket_connect_timeout=CONNECT_SECONDS,
            socket_timeout=REPLY_SECONDS,
        )

    def _watch(self, server: Any, *keys: str) -> None:
        """Start a transaction that is cancelled if another export takes over, or one of the keys changes."""
        server.watch(self._record, *keys)
        if server.hget(self._record, "staging") != self._token:
            raise NovrecError("its staged keys are gone, because the server was emptied or another export took over")

    def _owned(self, server: Any) -> list[str]:
        """The keys of the published lists. Raises `InputError` if one of the export's keys is someone else's."""
        record = self._read_record(server)
        owned = json.loads(record.get("live", "[]"))
        ours = [self._record, *owned] if record else []
        for key in (self._record, *self._live_keys()):
            if key not in ours and server.exists(key):
                raise InputError(
                    f'The export "{self.settings.name}" needs the key {key}, which novrec did not create.\n'
                    "Give the export another name, or rename that key."
                )
        return owned

    def _read_record(self, server: Any) -> dict[str, str]:
        """`live` lists the keys that readers use, and `staging` is the token of the export that is under way."""
        is_ours = server.type(self._record) == "hash" and server.hget(self._record, "made_by") == "novrec"
        return server.hgetall(self._record) if is_ours else {}

    def _live_key(self, table: Table) -> str:
        return f"{self.settings.name}:{'users' if table == RECOMMENDATIONS else table.name}"

    def _live_keys(self) -> list[str]:
        return [*map(self._live_key, TABLES), self._run]

    def _staged_key(self, token: str, table: Table) -> str:
        return f"{self.settings.name}:staged:{token}:{table.name}"

    def _staged_keys(self, token: str) -> list[str]:
        return [self._staged_key(token, table) for table in TABLES]


def _fields(frame: DataFrame, table: Table) -> DataFrame:
    """A hash's fields and values: a whole list in the order of rank, or an item's title."""
    field = F.concat_ws(":", *table.lookup).alias("field")
    if not table.is_ranked:
        return frame.select(field, *table.values).dropna()
    entries = F.array_sort(F.collect_list(F.struct(*table.values)))  # `rank` comes first
    return frame.groupBy(field).agg(F.to_json(entries, {"ignoreNullFields": "true"}))
