"""Numbers as people write them."""

from pyspark.sql import Column
from pyspark.sql import functions as F

_SPACES = "[ \u00a0\u202f']"
_DECIMAL_COMMA = r"^[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?$|^[-+]?\d{1,3}(\.\d{3}){2,}$"
_THOUSANDS_COMMA = r"^[-+]?\d{1,3}(,\d{3})+(\.\d+)?$"


def number(text: Column, decimal: str | None) -> Column:
    """A double, or null. Without a `decimal` mark, 4.5, 4,5, 1,234.5 and 1.234,5 are all read, and 1,234 is not."""
    bare = F.translate(F.regexp_replace(text, _SPACES, ""), "０１２３４５６７８９．−", "0123456789.-")
    with_comma = _double(F.translate(bare, ",.", "."))
    with_point = _double(F.when(bare.rlike(_THOUSANDS_COMMA), F.translate(bare, ",", "")).otherwise(bare))
    if decimal == ",":
        return F.when(~bare.rlike(r"\.(?!\d{3}(\D|$))"), with_comma)
    if decimal == ".":
        return F.coalesce(_double(text), with_point)
    spelled = F.when(bare.rlike(_DECIMAL_COMMA), with_comma).otherwise(with_point)
    return F.coalesce(_double(text), F.when(~is_unclear(text), spelled))


def is_unclear(text: Column) -> Column:
    return text.rlike(r"^[-+]?[1-9]\d{0,2},\d{3}$")


def _double(text: Column) -> Column:
    """Null for what is no number, in ANSI mode too. `Column.try_cast` came with Spark 4."""
    return F.try_add(text, F.lit(-0.0))
