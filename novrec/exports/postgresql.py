"""An export to PostgreSQL: ordinary tables, whose rows are replaced in one transaction.

Swapping whole tables would be quicker. But users' views would follow the old table, its grants and indexes would be
lost, and the swap would wait for every reader while new ones queue behind it. DELETE and INSERT block no reader.
"""

from __future__ import annotations

import secrets
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Composable, Identifier, Literal
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from novrec.config.publishing import ExportSettings
from novrec.errors import InputError, NovrecError
from novrec.exports.destination import CONNECT_SECONDS, Destination, written_by_tasks
from novrec.exports.tables import RECOMMENDATIONS, TABLES, Table

LOCK_SECONDS = 60  # a transaction that someone left open must not hold up the night for ever

RUN = Table("run", (), ("run_id", "night"))
_TYPES = {"attempt": "bigint", "rank": "integer", "score": "real", "because": "text[]", "night": "date"}  # or text
# The comment on each table. It has the table's name, so that one which is renamed becomes the user's.
_MARK = "novrec replaces the rows of {}, and knows it by this comment."

Connection = psycopg.Connection[Any]


class PostgreSQL(Destination):
    def __init__(self, settings: ExportSettings, password: str | None) -> None:
        super().__init__(settings, password)
        self._schema, _, self._name = settings.name.rpartition(".")
        self._staged_mark = f"Rows that novrec is staging for {self._name}."
        self._written: dict[Table, dict[int, int]] = {}  # the rows of each task's accepted attempt
        self._replaced = False

    def reach(self) -> None:
        self._connect().close()

    def check(self) -> None:
        with self._uncommitted() as db:
            self._create_staging(db, RECOMMENDATIONS)
            for table in (RUN, *TABLES):
                if self._exists(db, table):
                    db.execute(SQL("DELETE FROM {} WHERE false").format(self._live(table)))
                    db.execute(SQL("INSERT INTO {} SELECT WHERE false").format(self._live(table)))

    def stage(self, frames: Mapping[Table, DataFrame]) -> None:
        with self._uncommitted() as db:
            self._drop_staging(db, token="")
            for table in frames:
                self._create_staging(db, table)
            db.commit()
        for table, frame in frames.items():
            self._written[table] = dict(written_by_tasks(_without_nul(frame), partial(self._copy, table)))

    def _copy(self, table: Table, rows: Iterator[Row]) -> tuple[int, int]:
        """One attempt at a task. Its rows carry a number, and count only if Spark accepts it and returns that."""
        attempt, count = secrets.randbits(63), 0
        with self._connect() as db, db.cursor().copy(SQL("COPY {} FROM STDIN").format(self._staging(table))) as copy:
            for row in rows:
                copy.write_row((attempt, *row))
                count += 1
        return attempt, count

    @contextmanager
    def replacing(self, run: Mapping[str, str]) -> Iterator[Callable[[], None]]:
        with self._uncommitted() as db:
            # Jobs that share the tables take turns, or one would not delete the rows that the other is inserting.
            db.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(f"novrec {self._schema}.{self._name}".encode())])
            for table in (RUN, *TABLES):
                if not self._exists(db, table):
                    self._create(db, table)
                db.execute(SQL("DELETE FROM {}").format(self._live(table)))
            for table in self._written:
                self._insert_staged(db, table)
            insert = SQL("INSERT INTO {} ({}) VALUES (%s, %s)").format(self._live(RUN), _listed(RUN.columns))
            db.execute(insert, [run[name] for name in RUN.columns])

            def commit() -> None:
                db.commit()
                self._replaced = True

            yield commit

    def _insert_staged(self, db: Connection, table: Table) -> None:
        insert = SQL("INSERT INTO {live} ({columns}) SELECT {columns} FROM {staging} WHERE attempt = ANY(%s::bigint[])")
        names = {"live": self._live(table), "staging": self._staging(table), "columns": _listed(table.columns)}
        found = db.execute(insert.format(**names), [list(self._written[table])]).rowcount
        if found != (written := sum(self._written[table].values())):  # a crash of the server empties unlogged tables
            raise NovrecError(f"{written:,} rows of {table.name} were staged, and the server now has {found:,}")

    def tidy(self) -> None:
        with self._connect(autocommit=True) as db:
            db.execute(SQL("SET lock_timeout = {}").format(f"{LOCK_SECONDS}s"))
            self._drop_staging(db, self._token)
            if self._replaced:  # giving the room back to the disk would block readers, and tomorrow needs it again
                db.execute(SQL("VACUUM (ANALYZE, TRUNCATE false) {}").format(SQL(", ").join(map(self._live, TABLES))))

    def _connect(self, autocommit: bool = False) -> Connection:
        defaults = {"connect_timeout": CONNECT_SECONDS, "application_name": "novrec", "client_encoding": "utf8"}
        options: dict[str, Any] = defaults | conninfo_to_dict(self.settings.url, password=self._password)
        return psycopg.connect(autocommit=autocommit, prepare_threshold=None, **options)  # a pooler may not prepare

    @contextmanager
    def _uncommitted(self) -> Iterator[Connection]:
        """A transaction that is rolled back unless the caller commits it."""
        with closing(self._connect()) as db:
            db.execute(SQL("SET LOCAL lock_timeout = {}").format(f"{LOCK_SECONDS}s"))
            self._schema = self._schema or db.execute("SELECT current_schema()").fetchall()[0][0]
            if not self._schema:
                raise NovrecError("its user has no schema to create tables in, so give the name as schema.table")
            yield db

    def _exists(self, db: Connection, table: Table) -> bool:
        """Raises `InputError` if the name is someone else's."""
        name = self._name_of(table)
        comments = self._comments(db, name)
        if name in comments and comments[name] != _MARK.format(name):
            raise InputError(
                f'The export "{self.settings.name}" needs the table {self._schema}.{name}, which novrec did not '
                "create.\nGive the export another name, or rename that table."
            )
        return name in comments

    def _create(self, db: Connection, table: Table) -> None:
        key = ("run_id",) if table == RUN else (*table.lookup, "rank") if table.is_ranked else table.lookup
        live, mark = self._live(table), _MARK.format(self._name_of(table))
        db.execute(SQL("CREATE TABLE {} ({}, PRIMARY KEY ({}))").format(live, _typed(table.columns), _listed(key)))
        db.execute(SQL("COMMENT ON TABLE {} IS {}").format(live, Literal(mark)))

    def _create_staging(self, db: Connection, table: Table) -> None:
        staging = self._staging(table)
        db.execute(SQL("CREATE UNLOGGED TABLE {} ({})").format(staging, _typed(("attempt", *table.columns))))
        db.execute(SQL("COMMENT ON TABLE {} IS {}").format(staging, Literal(self._staged_mark)))

    def _drop_staging(self, db: Connection, token: str) -> None:
        """Drop this name's staging tables whose token starts as given."""
        for name, comment in self._comments(db, f"novrec_staged_{token}").items():
            if comment == self._staged_mark:
                db.execute(SQL("DROP TABLE IF EXISTS {}").format(Identifier(self._schema, name)))

    def _comments(self, db: Connection, prefix: str) -> dict[str, str | None]:
        """The tables, views and the like in the schema whose names start with a prefix, each with its comment."""
        query = """
            SELECT relname, obj_description(pg_class.oid, 'pg_class')
            FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE nspname = %s AND starts_with(relname, %s)
        """
        return dict(db.execute(query, [self._schema, prefix]).fetchall())

    def _name_of(self, table: Table) -> str:
        return self._name if table == RECOMMENDATIONS else f"{self._name}_{table.name}"

    def _live(self, table: Table) -> Identifier:
        return Identifier(self._schema, self._name_of(table))

    def _staging(self, table: Table) -> Identifier:
        return Identifier(self._schema, f"novrec_staged_{self._token}_{table.name}")


def _listed(columns: tuple[str, ...]) -> Composable:
    return SQL(", ").join(map(Identifier, columns))


def _typed(columns: tuple[str, ...]) -> Composable:
    return SQL(", ").join(SQL("{} {}").format(Identifier(name), SQL(_TYPES.get(name, "text"))) for name in columns)


def _without_nul(frame: DataFrame) -> DataFrame:
    """PostgreSQL's text cannot hold the character NUL, and one odd title must not stop every night."""

    def cleaned(text: Column) -> Column:
        return F.replace(text, F.lit("\0"), F.lit("\N{REPLACEMENT CHARACTER}"))

    texts = {name: cleaned(frame[name]) for name, kind in frame.dtypes if kind == "string"}
    lists = {name: F.transform(name, cleaned) for name, kind in frame.dtypes if kind == "array<string>"}
    return frame.withColumns(texts | lists)
