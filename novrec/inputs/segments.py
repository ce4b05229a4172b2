"""Segments: the users who have the same values in some columns of [users], such as a country."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novrec.errors import InputError
from novrec.progress import log


def segment_of(columns: Sequence[str]) -> Column:
    """The values as one text, without regard to case. Null if any is missing."""
    values = [F.lower(F.trim(F.col(name).cast("string"))) for name in columns]
    parts = [part for value in values for part in (F.lit(" / "), F.when(value != "", value))]
    return F.concat(*parts[1:])


def check_segments(key: str, by: Sequence[str], users: DataFrame, rule: DataFrame, guessed: bool) -> None:
    """Refuse a rule that would silently fail to bind: its segments are spelled otherwise, or a user is in two."""
    each = users.groupBy("user_id").agg(F.min("segment").alias("segment"), F.max("segment").alias("last"))
    torn = F.min(F.when(F.col("segment") != F.col("last"), F.col("user_id").cast("string")))
    groups = each.groupBy("segment").agg(F.count("*").alias("users"), torn.alias("torn"))
    ruled = rule.select("segment").distinct().withColumn("ruled", F.lit(True))
    found = groups.join(ruled, "segment", "full").orderBy("segment").collect()
    columns = " and ".join(by)
    if user := next((row.torn for row in found if row.torn), None):
        raise InputError(
            f"[users] gives user {user!r} more than one {columns}.\nKeep one row a user, with users.query."
        )
    named, free = [row for row in found if row.ruled], [row for row in found if not row.ruled]
    theirs, ours = ([row.segment for row in rows[:3]] for rows in (named, free))
    if named and not any(row.users for row in named) and (guessed or key == "lists.allow"):
        raise InputError(
            f"{key} binds no user: its {columns} is such as {theirs}, and that of [users] such as {ours}.\n"
            f"Spell them alike, or set {key}.by to the columns that make a segment ([] for none)."
        )
    if free and (key == "lists.allow" or not any(row.users for row in named)):
        count = sum(row.users for row in free)
        log.warning("%s does not bind %s users, as it has no rows for their %s: %s", key, f"{count:,}", columns, ours)
