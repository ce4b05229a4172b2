"""The log in one shape: user, item, rating, time, and the problem of a row that cannot be used."""

from __future__ import annotations

import math
from datetime import UTC, date, datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.config.inputs import Interactions
from novrec.errors import InputError
from novrec.inputs import problems, times
from novrec.inputs.ids import id_and_faults
from novrec.inputs.numbers import is_unclear, number
from novrec.inputs.problems import PROBLEM
from novrec.inputs.source import Source


def interactions_of(source: Source, settings: Interactions, as_of: date | None) -> DataFrame:
    keys = {"user_id": "user", "item_id": "item", "rating": "rating", "time": "time"}
    names = {role: getattr(settings, key) for role, key in keys.items() if getattr(settings, key)}
    chosen = {role: source.column(f"interactions.{keys[role]}", name) for role, name in names.items()}
    rows = source.frame(chosen)
    user, user_faults = id_and_faults(rows, "user_id", problems.NO_USER, source.label)
    item, item_faults = id_and_faults(rows, "item_id", problems.NO_ITEM, source.label)
    faults = [*user_faults.items(), *item_faults.items()]
    if source.text is not None:  # files that were joined end to end
        is_header = (F.col("user_id") == chosen["user_id"]) & (F.col("item_id") == chosen["item_id"])
        faults.append((problems.HEADER, is_header))

    values, outside = {}, None
    if settings.rating:
        values["rating"] = _rating(rows, settings, source.label)
        unreadable = _is_not_finite(F.col("rating_value"))
        if isinstance(rows.schema["rating"].dataType, T.StringType) and not settings.decimal:
            faults.append((problems.UNCLEAR_NUMBER, unreadable & is_unclear(F.col("rating"))))
        faults.append((problems.BAD_RATING, unreadable))
    if settings.time:
        values["time"] = _time(rows, source, chosen["time"], settings)
        time, window = F.col("time_value"), _window(as_of, settings.window_days)
        faults.append((problems.BAD_TIME, _is_not_finite(time)))
        if window:
            outside = (time < window[0]) | ((time >= window[1]) & (time < math.inf))
            if not settings.time_format and isinstance(rows.schema["time"].dataType, T.NumericType | T.StringType):
                # Only the order of times matters, until a window is cut from them.
                unclear = (time > 0) & ~time.between(*times.PLAUSIBLE) & ~F.col("time").cast("string").rlike(r"\d[-/:]")
                faults.append((problems.UNCLEAR_TIME, unclear))
                outside &= ~unclear

    # Two steps, so that each value is parsed once however many conditions look at it.
    parsed = rows.withColumns({f"{role}_value": value for role, value in values.items()})
    return parsed.select(
        user.alias("user_id"),
        item.alias("item_id"),
        *(F.col(f"{role}_value").alias(role) for role in values),
        first_problem(rows, faults, outside).alias("problem"),
    )


def first_problem(rows: DataFrame, faults: list[tuple[str, Column]], outside: Column | None = None) -> Column:
    """The mark of the first fault that a row has. Its example is only put together for such a row."""
    cells = (
        F.substring(F.coalesce(F.col(role).cast("string"), F.lit("")), 1, 40)
        for role in rows.columns
        if role != PROBLEM
    )
    reason = F.when(F.lit(False), "")
    for name, condition in faults:
        reason = reason.when(condition, name + problems.SEPARATOR)
    problem = F.when(reason.isNotNull(), F.concat(reason, F.concat_ws(", ", *cells)))
    earlier = [F.col(PROBLEM)] if PROBLEM in rows.columns else []
    if outside is not None:
        earlier.append(F.when(outside, problems.OUTSIDE_WINDOW))
    return F.coalesce(*earlier, problem)


def _rating(rows: DataFrame, settings: Interactions, label: str) -> Column:
    kind = rows.schema["rating"].dataType
    if isinstance(kind, T.StringType):
        return number(F.col("rating"), settings.decimal)
    if not isinstance(kind, T.NumericType | T.BooleanType | T.NullType):
        raise InputError(
            f'{label}: "{settings.rating}" holds {kind.simpleString()}.\nSet interactions.rating to numbers.'
        )
    # 4.1 as a float is 4.0999999 as a double, which would miss a min_rating of 4.1.
    return (
        F.round(F.col("rating").cast("double"), 6) if isinstance(kind, T.FloatType) else F.col("rating").cast("double")
    )


def _time(rows: DataFrame, source: Source, column: str, settings: Interactions) -> Column:
    kind = rows.schema["time"].dataType
    if not isinstance(kind, T.NumericType | T.StringType | T.DateType | T.TimestampType | T.TimestampNTZType):
        raise InputError(
            f'{source.label}: "{column}" holds {kind.simpleString()}.\nSet interactions.time to a column of times.'
        )
    typed = times.seconds("time", kind, settings.time_format)
    if typed is not None:
        return typed
    return times.seconds_from_text("time", source.sample(column), settings.time_format, settings.decimal, source.label)


def _window(as_of: date | None, days: int | None) -> tuple[float, float] | None:
    """From and until, in epoch seconds. It ends with the day `as_of` in UTC, by default today."""
    if not (as_of or days):
        return None
    end = float(((as_of or datetime.now(UTC).date()) - date(1970, 1, 1)).days + 1) * times.DAY
    return (end - days * times.DAY if days else -math.inf), end


def _is_not_finite(value: Column) -> Column:
    """Spark sorts NaN above infinity."""
    return value.isNull() | (F.abs(value) >= math.inf)
