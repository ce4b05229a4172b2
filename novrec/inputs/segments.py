"""Segments: the users who have the same values in some columns of [users], such as a country."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novrec.config.lists import is_deny
from novrec.errors import InputError
from novrec.inputs.ids import check_ids_match, label_of
from novrec.progress import log


def segment_of(rows: DataFrame, columns: Sequence[str]) -> Column:
    """The values as one text, without regard to case. Null if any is missing."""
    parts = [part for name in columns for part in (F.lit(" / "), label_of(rows, name))]
    return F.concat(*parts[1:])


def segment_sizes(users: DataFrame, label: str, columns: Sequence[str]) -> dict[str, int]:
    """The number of users in each segment. A user who is in two is refused."""
    each = users.groupBy("user_id").agg(F.min("segment").alias("segment"), F.max("segment").alias("last"))
    torn = F.min(F.when(F.col("segment") != F.col("last"), F.col("user_id").cast("string")))
    found = each.groupBy("segment").agg(F.count("*").alias("users"), torn.alias("torn")).collect()
    if user := min((row.torn for row in found if row.torn), default=None):
        raise InputError(
            f"{label} gives user {user!r} more than one {' and '.join(columns)}.\n"
            "Keep one row a user, with users.query."
        )
    return {row.segment: row.users for row in found}


def check_segments(key: str, label: str, by: Sequence[str], sizes: Mapping[str, int], ruled: Collection[str]) -> None:
    """Refuse a list whose segments are spelled otherwise than the users', and say whom a list does not bind."""
    free, unknown, columns = sorted(sizes.keys() - ruled), sorted({*ruled} - sizes.keys()), " and ".join(by)
    ours, theirs = (pa.array(list(each), pa.string()) for each in (sizes, ruled))
    check_ids_match(f"[users] ({columns})", ours, label, theirs, spelling_only=True, each=is_deny(key))
    if not is_deny(key) and len(free) == len(sizes):
        raise InputError(
            f"{label} binds no user: its {columns} is such as {unknown[:3]}, and that of [users] such as {free[:3]}.\n"
            f"Spell them alike, or set {key}.by to the columns that make a segment ([] for none)."
        )
    if free and (not is_deny(key) or unknown):
        count = f"{sum(sizes[segment] for segment in free):,}"
        log.warning("%s does not bind %s users, as it has no rows for their %s: %s", key, count, columns, free[:3])
