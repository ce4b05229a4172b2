"""Numbers as people write them."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.text import quoted

UNCLEAR = r"^[-+]?[1-9]\d{0,2},\d{3}$"

# The marks between thousands, for each decimal mark. Where that is unknown, they are those that another mark follows,
# and the last of several that are alike.
_GROUPING = {
    ",": r"\.(?=\d{3}(\D|$))",
    ".": r",(?=\d{3}(\D|$))",
    None: r"[.,](?=\d{3}[.,])|(?<=([.,])\d{3})\1(?=\d{3}$)",
}
_TYPED, _MEANT = "０１２３４５６７８９．− \u00a0\u202f'", "0123456789.-"  # what has no counterpart is dropped


def number_of(rows: DataFrame, name: str, decimal: str | None, false: float = 0) -> Column:
    """A column of any type as doubles, with null for what is no number. True is 1."""
    column, kind = F.col(quoted(name)), rows.schema[name].dataType
    if isinstance(kind, T.NumericType):
        # 4.1 as a float is 4.0999999 as a double, which would miss a min_rating of 4.1.
        return F.round(column.cast("double"), 6) if isinstance(kind, T.FloatType) else column.cast("double")
    text, word = column.cast("string"), F.lower(F.trim(column.cast("string")))
    truth = F.when(word.isin("true", "t", "yes"), 1.0).when(word.isin("false", "f", "no"), float(false))
    return F.coalesce(F.when(text >= "A", truth), number(text, decimal))


def number(text: Column, decimal: str | None) -> Column:
    """A double, or null. Without a `decimal` mark, 4.5, 4,5, 1,234.5 and 1.234,5 are all read, and 1,234 is not."""
    bare = F.regexp_replace(F.translate(text, _TYPED, _MEANT), _GROUPING[decimal], "")
    spelled = _double(bare if decimal == "." else F.translate(bare, ",", "."))
    if decimal == ",":
        return spelled
    return F.coalesce(_double(text), spelled if decimal else F.when(~text.rlike(UNCLEAR), spelled))


def _double(text: Column) -> Column:
    """Null for what is no number, in ANSI mode too. `Column.try_cast` came with Spark 4."""
    return F.try_add(text, F.lit(0.0))
