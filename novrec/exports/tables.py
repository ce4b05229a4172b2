"""The tables that every export has, and their rows in a run's folder."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

from novrec.storage import Folder

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame


@dataclass(frozen=True)
class Table:
    name: str
    lookup: tuple[str, ...]  # the columns that a reader finds a list by
    values: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.lookup + self.values

    @property
    def is_ranked(self) -> bool:
        return "rank" in self.values


_LISTED = ("rank", "item_id", "score", "source", "because", "arm")
_RELATED = ("rank", "similar_item_id", "score")

# The placements share a table, so that an export has the same tables whichever run it shows.
PLACEMENTS = Table("placements", ("placement", "user_id"), _LISTED)
RECOMMENDATIONS = Table("recommendations", ("user_id",), _LISTED)
SIMILAR_ITEMS = Table("similar_items", ("item_id",), _RELATED)
BOUGHT_TOGETHER = Table("bought_together", ("item_id",), _RELATED)
POPULAR = Table("popular", (), ("rank", "item_id", "score"))
ITEMS = Table("items", ("item_id",), ("title",))
TABLES = RECOMMENDATIONS, PLACEMENTS, SIMILAR_ITEMS, BOUGHT_TOGETHER, POPULAR, ITEMS
_TYPES = {"rank": "int", "score": "float", "because": "array<string>"}  # every other column is text, ids included


def _stored_parts(run: Folder, table: Table) -> list[Folder]:
    """Where a run keeps the rows of a table. That is nowhere if it has no placements, or its log no baskets."""
    if table == PLACEMENTS:
        return [run / table.name / name for name in (run / table.name).names() if name[0].isalpha()]
    if table == BOUGHT_TOGETHER and not run.exists(table.name):
        return []
    return [run / ("model/items.parquet" if table == ITEMS else table.name)]


def frames_of(run: Folder) -> dict[Table, DataFrame]:
    """The tables that the run has, each with exactly its `columns`."""
    parts = {table: [_read(part, table) for part in _stored_parts(run, table)] for table in TABLES}
    return {table: reduce(lambda some, more: some.union(more), frames) for table, frames in parts.items() if frames}


def _read(part: Folder, table: Table) -> DataFrame:
    from pyspark.sql import functions as F

    assert part.spark, "an export needs a session"
    stored = part.spark.read.parquet(part.pattern)

    def column(name: str) -> Column:
        if name == "placement":
            return F.lit(part.path.rpartition("/")[2])
        return stored[name] if name in stored.columns else F.lit(None)  # `arm` is stored only where there are arms

    return stored.select(*(column(name).cast(_TYPES.get(name, "string")).alias(name) for name in table.columns))
