"""Times, however they are stored or spelled, as epoch seconds. One that names no zone is taken as UTC."""

import re
import time
import warnings
from collections.abc import Sequence
from functools import reduce
from operator import or_

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.config.inputs import TIME_UNITS, Interactions
from novrec.errors import InputError
from novrec.inputs.ids import code_of
from novrec.inputs.numbers import number_of
from novrec.inputs.problems import Origin
from novrec.inputs.source import Source
from novrec.text import printable

DAY = 86_400
SPREADSHEET_EPOCH = 25_569  # the serial number of 1 January 1970
SERIAL_NUMBERS = (SPREADSHEET_EPOCH, 73_050)  # until 2100
# 1973 to 2223. Outside it, a number is more likely to be a count of days, or a date written as 20240131.
PLAUSIBLE = (1e8, 8e9)
CALENDAR = (-6.2e10, 2.53e11)  # the years 5 to 9987
COMPACT = (19_700_101, 21_000_101)
SPELLINGS_TRIED = 30
SAMPLE_ROWS, MOST_DAYS = 2_000, 100_000

NUMBER = r"^[-+]?[\d\s,']*(\.\d*|(\.\d{3})+(,\d+)?)?([eE][-+]?\d+)?$"
_ISO_DATE = r"^\d{4}-\d\d?-\d\d?"
_WITHIN_A_DAY = r"\d+:[\d:.]+|[.,]\d+$|^\d{9,}"


def with_seconds(rows: DataFrame, source: Source, origin: Origin, settings: Interactions) -> DataFrame:
    """The rows with their `time` as `seconds`, which is null where it cannot be read."""
    column, kind, spelling = F.col("time"), rows.schema["time"].dataType, settings.time_format
    if isinstance(kind, T.TimestampType):
        return rows.withColumn("seconds", column.cast("double"))
    if isinstance(kind, T.TimestampNTZType):
        since = column - F.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'")
        return rows.withColumn("seconds", since.cast("decimal(20, 6)").cast("double"))
    if isinstance(kind, T.DateType):
        return rows.withColumn("seconds", F.unix_date(column).cast("double") * DAY)
    if not isinstance(kind, T.NumericType | T.StringType):
        raise InputError(f"{origin.place('time')} holds {kind.simpleString()}.\nSet interactions.time to times.")
    if spelling and "%" in spelling:
        return rows.withColumn("seconds", _by_format(code_of(rows, "time"), spelling))

    is_text = isinstance(kind, T.StringType)
    values = _telling_values(source, origin.columns["time"]) if is_text and not spelling else []
    # Taking a date for a number costs an exception in the JVM, so dates are read first.
    dates = [_by_format(F.trim(column), form) for form in formats_of(_spelled(values), origin.place("time"))]
    date = F.coalesce(*dates, _from_iso(column)) if is_text else F.lit(None)
    number = F.when(F.col("date").isNull(), number_of(rows, "time", settings.decimal))
    seconds = F.coalesce("date", _from_number(F.col("number"), "spreadsheet" if _are_serial(values) else spelling))
    return rows.withColumn("date", date).withColumn("number", number).withColumn("seconds", seconds)


def _telling_values(source: Source, name: str) -> list[str]:
    """One time for each date in the whole column, so that every row has a say in how they are read.

    That costs a pass, which is saved if the first rows have only ISO times and epoch numbers. Those need no guess.
    """
    first = source.start
    if first is None:
        first = source.collected(source.frame({name: name}).limit(SAMPLE_ROWS))
    if any(values := _each_day(first[name])) and not (_spelled(values) or _are_serial(values)):
        return []
    if source.summaries:
        shares = source.summaries([name], lambda rows: _each_day(rows[name]))
        return _each_day(pa.array([value for share in shares for value in share], pa.string()))
    days = source.frame({"time": name}).groupBy(F.regexp_replace(F.trim("time"), _WITHIN_A_DAY, ""))
    return _each_day(source.collected(days.agg(F.min("time").alias("time")).limit(MOST_DAYS))["time"])


def _each_day(times: pa.Array) -> list[str]:
    times = pc.utf8_trim_whitespace(pc.unique(times).drop_null())
    days = pa.table({"day": pc.replace_substring_regex(times, _WITHIN_A_DAY, ""), "time": times})
    return days.group_by("day").aggregate([("time", "min")])["time_min"].sort()[:MOST_DAYS].to_pylist()


def _spelled(values: Sequence[str]) -> list[str]:
    """The dates that are not in ISO 8601."""
    dated = (value for value in values if not re.match(NUMBER, value) and re.search(r"\d", value))
    return [value for value in dated if not re.match(_ISO_DATE, value) or re.search(r"(?i)\d ?[ap]m$", value)]


def _are_serial(values: Sequence[str]) -> bool:
    """Whether every number is a day as a spreadsheet counts them, such as 45322. Those of a counter are not."""
    days = [int(whole[0]) for value in values if (whole := re.match(r"\d+(?=[.,]\d+$|$)", value))]
    return bool(days) and all(SERIAL_NUMBERS[0] <= day < SERIAL_NUMBERS[1] for day in days)


def formats_of(values: Sequence[str], label: str) -> list[str]:
    """The strptime formats that read the values, all with the day on the same side of the month."""
    if not values:
        return []
    texts = pd.Series(values)
    guesses = {form for value in values[:: len(values) // SPELLINGS_TRIED + 1] for form in _guesses(value)}
    month_first = sorted({re.sub(r"^%d(\W)%m", r"%m\1%d", form) for form in guesses}, reverse=True)
    day_first = [re.sub(r"^%m(\W)%d", r"%d\1%m", form) for form in month_first]
    if not guesses:
        return []
    by_day, by_month = (
        pd.concat([_parsed(texts, form) for form in forms], axis=1).max(axis=1) for forms in (day_first, month_first)
    )
    # Read with its year last, 24-01-31 is in 2031.
    if "%y" in day_first[0] and len(ahead := texts[by_day > time.time() + 365 * DAY]):
        raise InputError(
            f'{label}: in times such as "{printable(ahead.iloc[0])}", the year may come first or last.\n'
            f'Set interactions.time_format to "{day_first[0]}", or to that with %d and %y swapped.'
        )
    if all(form.startswith("%d.") for form in day_first):
        return day_first  # no one writes the month first with dots
    only_day, only_month = by_day.notna() & by_month.isna(), by_month.notna() & by_day.isna()
    unclear = (by_day != by_month) & by_day.notna()
    if only_day.any() == only_month.any() and unclear.any():
        shown = [texts[rows].iloc[0] for rows in (only_day, only_month) if rows.any()] or [texts[unclear].iloc[0]]
        examples = " and ".join(f'"{printable(text)}"' for text in shown)
        raise InputError(
            f"{label}: in times such as {examples}, either the day or the month may come first.\n"
            f'Set interactions.time_format to "{day_first[0]}" (day first) or "{month_first[0]}" (month first).'
        )
    return day_first if only_day.any() else month_first


def _guesses(value: str) -> list[str]:
    # pandas recognises neither a year of two digits nor, in the afternoon, a clock of twelve hours.
    full, shortened = re.subn(r"^(\d\d?[/.-]\w{1,3}[/.-])(\d\d)(?!\d)", r"\g<1>20\2", value)
    morning = re.sub(r"(?i)(?<!\d)\d\d?(:\d\d(?::\d\d)? ?)[ap]m$", r"11\1AM", full)
    with warnings.catch_warnings(action="ignore"):
        form = guess_datetime_format(morning)
    return [form.replace("%Y", "%y") if shortened else form] if form else []


def _parsed(texts: pd.Series, form: str) -> pd.Series:
    times = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _by_format(text: Column, form: str) -> Column:
    try:
        _parsed(pd.Series(["1"]), form)
    except (ValueError, re.error) as error:
        raise InputError(f"interactions.time_format cannot be used: {error}.") from None
    return F.pandas_udf(lambda texts: _parsed(texts, form), "double")(text)  # type: ignore[call-overload]


def _from_iso(column: Column) -> Column:
    """Spark would take a time with no zone for the session's local time."""
    text = F.trim(column)
    zoned = (
        F.when(text.rlike(_ISO_DATE + r"[ T][\d:.]+$"), F.concat(text, F.lit("Z")))
        .when(text.rlike(_ISO_DATE + "$"), F.concat(text, F.lit(" 00:00:00Z")))
        .when(text.rlike(_ISO_DATE), F.regexp_replace(text, r"([ T]\d\d?:\d\d)(?!:)", "$1:00"))  # a zone needs seconds
    )
    return F.when(column.contains("-"), F.try_to_timestamp(zoned).cast("double"))


def _from_number(value: Column, unit: str | None) -> Column:
    if unit == "spreadsheet":
        return F.round((value - SPREADSHEET_EPOCH) * DAY)
    if unit in TIME_UNITS:
        return value / TIME_UNITS[unit]
    digits = F.concat(F.rpad(value.cast("long").cast("string"), 14, "0"), F.lit("Z"))
    compact = F.try_to_timestamp(F.regexp_replace(digits, "(....)(..)(..)(..)(..)", "$1-$2-$3 $4:$5:")).cast("double")
    # Alone or down to its hour, minute, second or millisecond, a compact date is an epoch time by 1976 or years ahead.
    ranges = [value.between(COMPACT[0] * scale, COMPACT[1] * scale) for scale in (1, 1e4, 1e6, 1e9)]
    ranges.append(value.between(max(COMPACT[0] * 1e2, time.time() + 365 * DAY), COMPACT[1] * 1e2))
    # 1e11 is the year 5138 in seconds and 1973 in milliseconds, and so on for each finer unit.
    scaled = F.when(reduce(or_, ranges), compact).when(value < 1e11, value).when(value < 1e14, value / 1e3)
    return scaled.when(value < 1e17, value / 1e6).otherwise(value / 1e9)
