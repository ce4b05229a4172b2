"""Times, however they are stored or spelled, as epoch seconds. One that names no zone is taken as UTC."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.errors import InputError
from novrec.inputs.numbers import number
from novrec.text import printable

if TYPE_CHECKING:
    import pandas as pd

DAY = 86_400
SPREADSHEET_EPOCH = 25_569  # the serial number of 1 January 1970
UNITS = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
# 1973 to 2223. Outside it, a number is more likely to be a count of days, or a date written as 20240131.
PLAUSIBLE = (1e8, 8e9)
SPELLINGS_TRIED = 30

_ISO_DATE = r"^\d{4}-\d\d?-\d\d?"
_NUMBER = r"^[-+]?[\d\s,']*(\.\d*|(\.\d{3})+(,\d+)?)?([eE][-+]?\d+)?$"


def seconds(name: str, kind: T.DataType, spelling: str | None) -> Column | None:
    """The column as epoch seconds, or None for text, which has to be sampled first."""
    column = F.col(name)
    if isinstance(kind, T.TimestampType):
        return column.cast("double")
    if isinstance(kind, T.TimestampNTZType):
        return (column - F.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'")).cast("decimal(20, 6)").cast("double")
    if isinstance(kind, T.DateType):
        return F.unix_date(column).cast("double") * DAY
    if spelling and "%" in spelling:
        return _by_format(column.cast("string"), spelling)
    return None if isinstance(kind, T.StringType) else _from_number(column.cast("double"), spelling)


def seconds_from_text(
    name: str, sample: Sequence[str], spelling: str | None, decimal: str | None, label: str
) -> Column:
    """Only the spellings that the sample shows are looked for, since each costs time on every row."""
    text = F.trim(name)
    dated = [value for value in map(str.strip, sample) if not re.match(_NUMBER, value) and re.search(r"\d", value)]
    spelled = [value for value in dated if not re.match(_ISO_DATE, value) or re.search(r"(?i)\d ?[ap]m$", value)]
    found = formats_of(spelled, label)
    from_number = _from_number(number(text, decimal), spelling)
    readings = [_from_iso(text), from_number] if dated else [from_number, _from_iso(text)]
    return F.coalesce(*(_by_format(text, form) for form in found), *readings)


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
        .when(text.rlike(_ISO_DATE), text)
    )
    return F.try_to_timestamp(zoned).cast("double")


def _from_number(value: Column, unit: str | None) -> Column:
    if unit == "spreadsheet":
        return F.round((value - SPREADSHEET_EPOCH) * DAY)
    if unit:
        return value / UNITS[unit]
    # 1e11 is the year 5138 in seconds and 1973 in milliseconds, and so on for each finer unit.
    return value / F.pow(1000, F.least(F.lit(3), F.greatest(F.lit(0), F.floor((F.log10(F.abs(value)) - 8) / 3))))
