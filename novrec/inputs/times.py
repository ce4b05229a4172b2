"""Times, however they are stored or spelled, as epoch seconds. One that names no zone is taken as UTC."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.config.inputs import TIME_UNITS
from novrec.errors import InputError
from novrec.inputs.source import Source
from novrec.text import printable

if TYPE_CHECKING:
    import pandas as pd

DAY = 86_400
SPREADSHEET_EPOCH = 25_569  # the serial number of 1 January 1970
SERIAL_NUMBERS = (SPREADSHEET_EPOCH, 73_050)  # until 2100
# 1973 to 2223. Outside it, a number is more likely to be a count of days, or a date written as 20240131.
PLAUSIBLE = (1e8, 8e9)
CALENDAR = (-6.2e10, 2.53e11)  # the years 5 to 9987
SPELLINGS_TRIED = 30

_ISO_DATE = r"^\d{4}-\d\d?-\d\d?"
_NUMBER = r"^[-+]?[\d\s,']*(\.\d*|(\.\d{3})+(,\d+)?)?([eE][-+]?\d+)?$"


def seconds(
    column: Column, kind: T.DataType, as_number: Column, spelling: str | None, source: Source, name: str
) -> Column:
    """A time column as epoch seconds. `as_number` is null where it is no number, and `name` is its name in `source`."""
    if isinstance(kind, T.TimestampType):
        return column.cast("double")
    if isinstance(kind, T.TimestampNTZType):
        return (column - F.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'")).cast("decimal(20, 6)").cast("double")
    if isinstance(kind, T.DateType):
        return F.unix_date(column).cast("double") * DAY
    if not isinstance(kind, T.NumericType | T.StringType):
        raise InputError(f'{source.label}: "{name}" holds {kind.simpleString()}.\nSet interactions.time to times.')
    if spelling and "%" in spelling:
        return _by_format(column.cast("string"), spelling)
    if spelling or isinstance(kind, T.NumericType):
        return _from_number(as_number, spelling)
    return _from_text(F.trim(column), as_number, [value.strip() for value in source.sample(name)], source.label)


def _from_text(text: Column, as_number: Column, sample: Sequence[str], label: str) -> Column:
    """Only the spellings that the sample shows are looked for, since each costs time on every row."""
    dated = [value for value in sample if not re.match(_NUMBER, value) and re.search(r"\d", value)]
    spelled = [value for value in dated if not re.match(_ISO_DATE, value) or re.search(r"(?i)\d ?[ap]m$", value)]
    readings = [_by_format(text, form) for form in formats_of(spelled, label)]
    if len(spelled) < len(dated):
        readings.append(_from_iso(text))
    if len(dated) < len(sample) or not readings:
        days = [int(whole[0]) for value in sample if (whole := re.match(r"\d+(?=[.,]\d+$|$)", value))]
        is_serial = days and all(SERIAL_NUMBERS[0] <= day < SERIAL_NUMBERS[1] for day in days)
        readings.append(_from_number(as_number, "spreadsheet" if is_serial else None))
    return F.coalesce(*readings)


def formats_of(values: Sequence[str], label: str) -> list[str]:
    """The strptime formats that read the values, all with the day on the same side of the month."""
    if not values:
        return []
    import pandas as pd

    texts = pd.Series(values)
    guesses = {form for value in values[:: len(values) // SPELLINGS_TRIED + 1] for form in _guesses(value)}
    month_first = sorted({re.sub(r"^%d(\W)%m", r"%m\1%d", form) for form in guesses}, reverse=True)
    day_first = [re.sub(r"^%m(\W)%d", r"%d\1%m", form) for form in month_first]
    if not guesses or all(form.startswith("%d.") for form in day_first):
        return day_first  # no one writes the month first with dots
    by_day, by_month = (
        pd.concat([_parsed(texts, form) for form in forms], axis=1).max(axis=1) for forms in (day_first, month_first)
    )
    if by_day.count() == by_month.count() and not by_day.equals(by_month):
        example = texts[(by_day != by_month) & (by_day.notna() | by_month.notna())].iloc[0]
        raise InputError(
            f'{label}: in times such as "{printable(example)}", either the day or the month may come first.\n'
            f'Set interactions.time_format to "{day_first[0]}" (day first) or "{month_first[0]}" (month first).'
        )
    return day_first if by_day.count() > by_month.count() else month_first


def _guesses(value: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    # pandas recognises neither a year of two digits nor, in the afternoon, a clock of twelve hours.
    full, shortened = re.subn(r"^(\d\d?[/.-]\w{1,3}[/.-])(\d\d)(?!\d)", r"\g<1>20\2", value)
    morning = re.sub(r"(?i)(?<!\d)\d\d?(:\d\d(?::\d\d)? ?)[ap]m$", r"11\1AM", full)
    with warnings.catch_warnings(action="ignore"):
        form = guess_datetime_format(morning)
    return [form.replace("%Y", "%y") if shortened else form] if form else []


def _parsed(texts: pd.Series, form: str) -> pd.Series:
    import pandas as pd

    return (
        pd.to_datetime(texts, format=form, errors="coerce", utc=True) - pd.Timestamp(0, tz="UTC")
    ).dt.total_seconds()


def _by_format(text: Column, form: str) -> Column:
    import pandas as pd

    try:
        pd.to_datetime(pd.Series(["1"]), format=form, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"interactions.time_format cannot be used: {error}.") from None
    return F.pandas_udf(lambda texts: _parsed(texts, form), "double")(text)  # type: ignore[call-overload]


def _from_iso(text: Column) -> Column:
    """Spark would take a time with no zone for the session's local time."""
    zoned = (
        F.when(text.rlike(_ISO_DATE + r"[ T][\d:.]+$"), F.concat(text, F.lit("Z")))
        .when(text.rlike(_ISO_DATE + "$"), F.concat(text, F.lit(" 00:00:00Z")))
        .when(text.rlike(_ISO_DATE), F.regexp_replace(text, r"([ T]\d\d?:\d\d)(?!:)", "$1:00"))  # a zone needs seconds
    )
    return F.try_to_timestamp(zoned).cast("double")


def _from_number(value: Column, unit: str | None) -> Column:
    if unit == "spreadsheet":
        return F.round((value - SPREADSHEET_EPOCH) * DAY)
    if unit:
        return value / TIME_UNITS[unit]
    # 1e11 is the year 5138 in seconds and 1973 in milliseconds, and so on for each finer unit.
    scaled = F.when(value < 1e11, value).when(value < 1e14, value / 1e3).when(value < 1e17, value / 1e6)
    return scaled.otherwise(value / 1e9)
