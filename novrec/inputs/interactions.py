"""The log in one shape: user_id, item_id, the optional columns, and the problem of a row that cannot be used.

The optional columns are `rating`, `time` (epoch seconds, or an order), `event` (lower-case text), `count`, and `basket`
(a 32-bit hash of its id, or null).
"""

from datetime import UTC, date, datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.config.inputs import Interactions
from novrec.errors import InputError
from novrec.inputs import problems, times
from novrec.inputs.ids import EXACT_BELOW, code_of, label_of
from novrec.inputs.marking import marked
from novrec.inputs.numbers import UNCLEAR, number_of
from novrec.inputs.problems import Origin
from novrec.inputs.source import Source

OPTIONAL = ("rating", "time", "event", "count", "basket")
KEYS = {"user_id": "user", "item_id": "item", **{key: key for key in OPTIONAL}}  # the setting that names each column
LARGEST = 3e38  # of a 32-bit float


def interactions_of(source: Source, origin: Origin, settings: Interactions, as_of: date | None) -> DataFrame:
    rows, values, faults, outside = source.frame(origin.columns), {}, [], None
    for role in filter(origin.columns.__contains__, ("rating", "count")):
        kind = rows.schema[role].dataType
        if not isinstance(kind, T.StringType | T.NumericType | T.BooleanType | T.NullType):
            raise InputError(f"{origin.place(role)} holds {kind.simpleString()}.\nSet interactions.{role} to numbers.")
        # Without a threshold, a rating has to be negative to be no like.
        false = -1 if role == "rating" and settings.min_rating is None else 0
        # Each value is parsed in a step of its own, once, however many conditions look at it.
        rows = rows.withColumn(f"{role}_number", number_of(rows, role, settings.decimal, false))
        value = F.col(f"{role}_number")
        if role == "count" or settings.event:  # a view has no quantity and no stars: it is one like
            default = 1.0 if role == "count" else settings.min_rating or 0.0
            value = F.when(value.isNull() | F.isnan(value), F.when(_is_empty(role), default)).otherwise(value)
        unreadable = value.isNull() | (F.abs(value) > LARGEST)  # Spark sorts NaN above infinity
        if isinstance(kind, T.StringType) and not settings.decimal:
            # A rating of 4.125 is no thousands, but a count of 1.200 may be.
            text = F.col(role) if role == "rating" else F.translate(role, ".", ",")
            suspect = unreadable if role == "rating" else F.col(role).contains(".") | unreadable
            faults.append((problems.UNCLEAR_NUMBER, role, suspect & text.rlike(UNCLEAR)))
        faults.append((problems.NOT_A_NUMBER, role, unreadable))
        values[role] = value.cast("float") if role == "count" else value
    if settings.event:
        rows, values["event"] = rows.withColumn("event_label", label_of(rows, "event")), F.col("event_label")
        faults.append((problems.MISSING, "event", values["event"].isNull()))
    if settings.basket:
        rows, basket = rows.withColumn("basket_id", code_of(rows, "basket")), F.col("basket_id")
        values["basket"] = F.when(basket.isNotNull(), F.hash(basket))
        rounded = basket.contains("E+") & basket.rlike(r"^\d([.,]\d+)?E\+\d+$")  # by a spreadsheet
        if limit := EXACT_BELOW.get(rows.schema["basket"].dataType):
            rounded = (F.abs("basket") >= limit) & ~F.isnan("basket")
        faults.append((problems.INEXACT, "basket", rounded))
    if settings.time:
        rows, time = times.with_seconds(rows, source, origin, settings), F.col("seconds")
        values["time"], is_no_date = time, ~time.between(*times.CALENDAR) | time.isNull()
        faults.append((problems.UNREADABLE, "time", is_no_date))
        if as_of or settings.window_days:
            # Only the order of times matters, until a window is cut from them.
            is_number = F.col("time").cast("string").rlike(times.NUMBER)
            unclear = F.lit(not settings.time_format) & (time > 0) & ~time.between(*times.PLAUSIBLE) & is_number
            faults.append((problems.UNCLEAR_TIME, "time", unclear))
            outside = (time >= end_of(as_of)) & ~unclear & ~is_no_date
    return marked(rows, origin, {role: values[role] for role in OPTIONAL if role in values}, faults, outside)


def end_of(as_of: date | None) -> float:
    """When the day `as_of` ends in UTC, in epoch seconds. The default is today.

    Later rows are left out here. Those before `window_days` are not, since their items were still seen.
    """
    return float(((as_of or datetime.now(UTC).date()) - date(1970, 1, 1)).days + 1) * times.DAY


def _is_empty(name: str) -> Column:
    """Whether a number is absent, as files, pandas, R and databases say so."""
    return F.coalesce(F.lower(F.trim(F.col(name).cast("string"))), F.lit("")).isin("", "nan", "na", "null", r"\n")
