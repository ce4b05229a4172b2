"""Every input of a config, each in its fixed shape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from novrec.config import Config
from novrec.config.inputs import Input, Interactions, ItemRestriction
from novrec.errors import InputError
from novrec.inputs import problems
from novrec.inputs.interactions import KEYS, OPTIONAL, interactions_of
from novrec.inputs.items import ItemsTable, items_of
from novrec.inputs.marking import marked
from novrec.inputs.names import UNNAMED, matches
from novrec.inputs.numbers import number_of
from novrec.inputs.opening import Opener
from novrec.inputs.problems import Origin
from novrec.inputs.segments import segment_of, segment_sizes
from novrec.inputs.source import Source
from novrec.progress import log


class Reader:
    """The inputs of one run. A frame's `problem` column marks its unusable rows, for the scan that checks them.

    `frames` has a caller's own DataFrames, by the name of the input whose `table` each stands in for.
    `night` is what `{date}` stands for, where that is neither `as_of` nor today.
    """

    def __init__(
        self,
        spark: SparkSession,
        config: Config,
        as_of: date | None = None,
        frames: Mapping[str, DataFrame] | None = None,
        night: date | None = None,
    ) -> None:
        self.config, self.as_of = config, as_of
        self._opener = Opener(spark, config, night or as_of or datetime.now(UTC).date(), frames or {})
        self.files = self._opener.files
        self.origins: dict[str, Origin] = {}  # of each input that was read, by its key; `evaluation.test` is "test"
        self.skipped: dict[str, dict[str, Any]] = {}

    def interactions(self) -> DataFrame:
        """`user_id`, `item_id`, the optional columns that are named, and `problem`."""
        settings = self.config.interactions
        return self._log("interactions", self._opener.open("interactions", settings), settings, settings)

    def test(self) -> DataFrame | None:
        """The test rows in the same shape, with no window. They may lack any optional column."""
        test, settings = self.config.evaluation.test, self.config.interactions
        if test is None:
            return None
        source = self._opener.open("evaluation.test", test)
        absent = [key for key in OPTIONAL if (name := getattr(settings, key)) and not matches(name, source.columns)]
        changes = {"window_days": None, "decimal": test.decimal or settings.decimal} | dict.fromkeys(absent)
        return self._log("evaluation.test", source, test, settings.model_copy(update=changes))

    def items(self) -> pa.Table | None:
        """One row an item, checked: `item_id`, `title`, `genres`, `feature:NAME`, `cap:NAME` and `boost:NAME`."""
        return self._items.table if self._items else None

    @property
    def item_type(self) -> DataType | None:
        return self._items.id_type if self._items else None

    def users(self) -> DataFrame | None:
        """The `user_id` of everyone in [users], and `problem`."""
        if (settings := self.config.users) is None:
            return None
        source, user = self._users
        origin = self._origin("users", source, settings, {"user_id": user})
        return marked(source.frame(origin.columns), origin, {})

    def rule(self, key: str) -> DataFrame:
        """An allow or deny list: `item_id`, `user_id` or `segment` unless it binds everyone, and `problem`."""
        settings = self.config.restrictions[key]
        source, user_names = self._opener.open(key, settings), self._opener.user_names
        item = source.column(f"{key}.item", *([settings.item] if settings.item else self._opener.item_names))
        by = self._binding_columns(key, source, settings, item)
        user = next((column for column in by if matches(column, user_names)), None)
        parts = {"user_id": user} if user else {f"by{place}": column for place, column in enumerate(by)}
        origin = self._origin(key, source, settings, {"item_id": item, **parts})
        rows = source.frame(origin.columns)
        if user or not by:
            return marked(rows, origin, {})
        segment = segment_of(rows, list(parts))
        return marked(rows, origin, {"segment": segment}, [(problems.MISSING, "segment", segment.isNull())])

    def segments(self, key: str, columns: Sequence[str]) -> tuple[DataFrame, dict[str, int]]:
        """`user_id` and `segment` by the columns of [users] that a key names, and the size of each segment.

        A user without a segment has no row.
        """
        source, user = self._users
        by = {f"by{place}": source.column(key, column) for place, column in enumerate(columns)}
        origin = Origin("users", source.label, self.config.inputs["users"], {"user_id": user, **by})
        rows = source.frame(origin.columns)
        rows = marked(rows, origin, {"segment": segment_of(rows, list(by))})
        rows = rows.where(F.col("problem").isNull()).drop("problem").dropna()
        with problems.reading(source.label):
            return rows, segment_sizes(rows, source.label, columns)

    def user_segments(self) -> DataFrame | None:
        """`segments`, by the columns of `users.segments`."""
        users = self.config.users
        return self.segments("users.segments", users.segments)[0] if users and users.segments else None

    def lists(self, key: str, settings: Input) -> DataFrame:
        """Lists that another system made: `user_id`, `item_id`, `rank` and `problem`."""
        source = self._opener.open(key, settings)
        names = {"user_id": self._opener.user_names, "item_id": self._opener.item_names, "rank": ["rank"]}
        chosen = {role: source.column(f"an alias in {key}.query", *names[role]) for role in names}
        rows = source.frame(chosen)
        rank, origin = number_of(rows, "rank", settings.decimal), self._origin(key, source, settings, chosen)
        return marked(rows, origin, {"rank": rank}, [(problems.NOT_A_NUMBER, "rank", rank.isNull())])

    def _origin(self, key: str, source: Source, settings: Input, columns: Mapping[str, str]) -> Origin:
        origin = self.origins[key.removeprefix("evaluation.")] = Origin(key, source.label, settings, columns)
        return origin

    def _log(self, name: str, source: Source, settings: Input, columns: Interactions) -> DataFrame:
        named = {role: key for role, key in KEYS.items() if getattr(columns, key)}
        chosen = {role: source.column(f"interactions.{key}", getattr(columns, key)) for role, key in named.items()}
        as_of = self.as_of if name == "interactions" else None
        return interactions_of(source, self._origin(name, source, settings, chosen), columns, as_of)

    @cached_property
    def _items(self) -> ItemsTable | None:
        if self.config.items is None:
            return None
        source = self._opener.open("items", self.config.items)
        items = items_of(source, self.config.items, self.config.merchandising_columns)
        self.origins["items"] = items.origin
        self.skipped |= {"items": items.skipped} if items.skipped else {}
        return items

    @cached_property
    def _users(self) -> tuple[Source, str]:
        settings = self.config.users
        if settings is None:
            raise InputError("An allow or deny list with `by` needs [users], with the same columns for each user.")
        source = self._opener.open("users", settings)
        return source, source.column("users.id", *([settings.id] if settings.id else self._opener.user_names))

    def _binding_columns(self, key: str, source: Source, settings: ItemRestriction, item: str) -> list[str]:
        """The columns that say whom a list binds. Without `by`, only the log's own user column does."""
        if settings.by is not None:
            return [source.column(f"{key}.by", column) for column in settings.by]
        others = [column for column in source.columns if column != item and not UNNAMED.fullmatch(column)]
        if by := [column for column in others if matches(column, [self.config.interactions.user, "user_id"])]:
            return by
        if shared := [column for column in others if self.config.users and matches(column, self._users[0].columns)]:
            names = ", ".join(f'"{column}"' for column in shared)
            raise InputError(
                f"{source.label} has {names}, as {self._users[0].label} does, so it is not clear whom it binds.\n"
                f"Set {key}.by = [{names}] to bind each user to the rows with their values, or {key}.by = [] to bind "
                "everyone to all its rows."
            )
        if others:
            log.warning("%s applies to every user, since %s.by names none of its other columns: %r", key, key, others)
        return []
