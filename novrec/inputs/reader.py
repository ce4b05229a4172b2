"""One way in for every input of a config."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.config import Config
from novrec.config.inputs import Input
from novrec.errors import InputError
from novrec.inputs import problems
from novrec.inputs.files import files_at
from novrec.inputs.formats import Files
from novrec.inputs.ids import id_and_faults
from novrec.inputs.interactions import first_problem, interactions_of
from novrec.inputs.items import ItemsTable, items_of
from novrec.inputs.names import folded, matches, quoted
from novrec.inputs.query import queried, words_of
from novrec.inputs.source import Source
from novrec.progress import log

RuleName = Literal["allow", "deny"]


class Reader:
    """The inputs of one run. Each is listed and opened once, when it is first asked for."""

    def __init__(self, spark: SparkSession, config: Config, as_of: date | None = None) -> None:
        self.spark, self.config, self.as_of = spark, config, as_of
        self.files: list[dict[str, Any]] = []
        self.skipped: dict[str, dict[str, int]] = {}
        self._opened: dict[str, Source] = {}
        self._frames: dict[str, DataFrame] = {}
        self._day = (as_of or datetime.now(UTC).date()).isoformat()

    def interactions(self) -> DataFrame:
        """`user_id`, `item_id`, `rating` and `time` if named, and `problem`, which is null for a usable row."""
        settings = self.config.interactions
        return interactions_of(self._open("interactions", settings), settings, self.as_of)

    def test(self) -> DataFrame | None:
        """The test rows in the same shape, with no window. Without a rating column they are all likes."""
        test, settings = self.config.evaluation.test, self.config.interactions
        if test is None:
            return None
        source = self._open("evaluation.test", test)
        defaults = {"rating": max(settings.min_rating or 1.0, 1.0), "time": 0.0}
        named = [key for key in defaults if getattr(settings, key)]
        absent = [key for key in named if not matches(getattr(settings, key), source.columns)]
        changes = {"window_days": None, "decimal": test.decimal or settings.decimal} | dict.fromkeys(absent)
        rows = interactions_of(source, settings.model_copy(update=changes), None)
        rows = rows.withColumns({key: F.lit(defaults[key]) for key in absent})
        return rows.select("user_id", "item_id", *named, "problem")

    def items(self) -> pa.Table | None:
        """One row an item: `item_id`, `title`, `genres`, and `feature:NAME` for each feature."""
        return self._items.table if self._items else None

    @property
    def item_type(self) -> T.DataType | None:
        return self._items.id_type if self._items else None

    def users(self) -> DataFrame | None:
        """`user_id` and the other columns of [users]. A user may have several rows, one for each of their segments."""
        if self.config.users is None:
            return None
        if "users" not in self._frames:
            source, user = self._users
            others = {
                name: name for name in source.columns if name != user and name.lower() not in ("user_id", "problem")
            }
            self._frames["users"] = self._checked("users", self.config.users, source, {"user_id": user}, others)
        return self._frames["users"]

    def rule(self, name: RuleName) -> DataFrame | None:
        """An allow or deny list: `item_id`, and `user_id` or `segment` unless it applies to everyone."""
        settings = getattr(self.config.lists, name)
        if settings is None:
            return None
        if name not in self._frames:
            source, ids, by = self._rule(name)
            rows = self._checked(
                f"lists.{name}", settings, source, ids, {f"by{n}": column for n, column in enumerate(by)}
            )
            segment = [_segment(rows, [f"by{n}" for n in range(len(by))])] if by else []
            self._frames[name] = rows.select(*ids, *segment)
        return self._frames[name]

    def segments(self, name: RuleName) -> DataFrame:
        """`user_id` and `segment`, for a rule that has segments. A user with no value there has no row."""
        users = self.users()
        assert users is not None
        by = [self._users[0].column(f"lists.{name}.by", column) for column in self._rule(name)[2]]
        return users.select("user_id", _segment(users, by)).dropna()

    @cached_property
    def _items(self) -> ItemsTable | None:
        if self.config.items is None:
            return None
        items = items_of(self._open("items", self.config.items, for_driver=True), self.config.items)
        if items.skipped:
            self.skipped["items"] = items.skipped
        return items

    @cached_property
    def _users(self) -> tuple[Source, str]:
        settings = self.config.users
        assert settings
        source = self._open("users", settings)
        return source, source.column("users.id", *([settings.id] if settings.id else self._user_names))

    def _rule(self, name: RuleName) -> tuple[Source, dict[str, str], list[str]]:
        """A rule's source, its id columns by role, and the columns that it shares with [users]."""
        key, settings = f"lists.{name}", getattr(self.config.lists, name)
        source = self._open(key, settings)
        item = source.column(f"{key}.item", *([settings.item] if settings.item else self._item_names))
        others = [column for column in source.columns if column != item]
        shared = [*self._user_names, *(self._users[0].columns if self.config.users else [])]
        if settings.by is None:
            by = [column for column in others if matches(column, shared)]
        else:
            by = [source.column(f"{key}.by", column) for column in settings.by]
        user = next((column for column in by if matches(column, self._user_names)), None)
        if not by and others and settings.by is None and name not in self._frames:
            log.warning("%s applies to every user, since [users] has none of its other columns: %s", key, others)
        if by and not user and not self.config.users:
            raise InputError(f"{key}.by needs [users], with the same columns for each user.")
        return (source, {"item_id": item, "user_id": user}, []) if user else (source, {"item_id": item}, by)

    def _checked(
        self, key: str, settings: Input, source: Source, ids: Mapping[str, str], others: Mapping[str, str]
    ) -> DataFrame:
        """The usable rows of [users] or a rule, once the rest have been counted."""
        rows, missing = source.frame({**ids, **others}), {"user_id": problems.NO_USER, "item_id": problems.NO_ITEM}
        found = {role: id_and_faults(rows, role, missing[role], source.label) for role in ids}
        faults = [fault for _, conditions in found.values() for fault in conditions.items()]
        if key != "users" and others:
            faults.append((problems.NO_SEGMENT, _segment(rows, list(others)).isNull()))
        columns = [*(column.alias(role) for role, (column, _) in found.items()), *map(quoted, others)]
        marked = rows.select(*columns, first_problem(rows, ids, faults).alias("problem"))
        with problems.reading(source.label):
            count, skipped, examples = problems.tallied(marked)
        if count or key != "lists.deny":
            problems.check_rows(key, count, skipped, examples, settings)
        if skipped:
            self.skipped[key] = skipped
        return marked.where(F.col("problem").isNull()).drop("problem")

    def _open(self, name: str, settings: Input, *, for_driver: bool = False) -> Source:
        if name not in self._opened:
            dated = {
                key: text.replace("{date}", self._day)
                for key in ("path", "table", "query")
                if (text := getattr(settings, key))
            }
            settings = settings.model_copy(update=dated)
            with problems.reading(problems.label_of(name, settings), planning=True):
                own = self._stored(name, settings, for_driver and not settings.query)
                self._opened[name] = self._queried(name, settings, own) if settings.query or not own else own
        return self._opened[name]

    def _stored(self, name: str, settings: Input, for_driver: bool) -> Source | None:
        if settings.path:
            files = files_at(settings.path, self.spark, f"{name}.path")
            self.files += [{"input": name, **file.record()} for file in files]
            return Files(name, settings, files, self._expected, self.spark).opened(for_driver=for_driver)
        return Source(settings.table, self.spark.table(settings.table), self.spark) if settings.table else None

    def _queried(self, name: str, settings: Input, own: Source | None) -> Source:
        views, words = {"source": (own, settings.decimal)} if own else {}, words_of(settings.query)
        for other, other_settings in self.config.sources.items():
            if name == f"sources.{other}":
                break  # a source sees those above it, so there can be no cycle
            if other.lower() in words:
                views[other] = self._open(f"sources.{other}", other_settings), other_settings.decimal
        ids = set(map(folded, self._user_names + self._item_names))
        return queried(f"{name}.query", settings.query or "", views, ids, self.spark)

    @property
    def _user_names(self) -> list[str]:
        return [
            name
            for name in (self.config.interactions.user, self.config.users and self.config.users.id, "user_id")
            if name
        ]

    @property
    def _item_names(self) -> list[str]:
        return [
            name
            for name in (self.config.interactions.item, self.config.items and self.config.items.id, "item_id")
            if name
        ]

    @cached_property
    def _expected(self) -> set[str]:
        """Every name that the config gives a column. The line of a file that has most of them is its header."""
        config = self.config
        inputs = [
            config.interactions,
            config.items,
            config.users,
            config.lists.allow,
            config.lists.deny,
            *config.sources.values(),
        ]
        names = [*self._user_names, *self._item_names, *(config.items.features if config.items else ())]
        for settings in filter(None, inputs):
            names += [getattr(settings, key, None) or "" for key in ("item", "rating", "time", "title", "genres")]
            names += [word for word in words_of(settings.query) if not word.isdecimal()]
        return {folded(name) for name in names if name}


def _segment(rows: DataFrame, by: list[str]) -> Column:
    """The values of the columns as one text, without regard to case. Null if any is missing."""
    values = [F.lower(F.trim(F.col(quoted(name)).cast("string"))) for name in by]
    parts = [part for value in values for part in (F.lit(" / "), F.when(value != "", value))]
    return F.concat(*parts[1:]).alias("segment")
