"""Numbers as people write them."""

from pyspark.sql import Column
from pyspark.sql import functions as F

UNCLEAR = r"^[-+]?[1-9]\d{0,2},\d{3}$"

# The marks between thousands, for each decimal mark. Where that is unknown, they are those that another mark follows,
# and the last of several that are alike.
_GROUPING = {
    ",": r"\.(?=\d{3}(\D|$))",
    ".": r",(?=\d{3}(\D|$))",
    None: r"[.,](?=\d{3}[.,])|(?<=([.,])\d{3})\1(?=\d{3}$)",
}
_TYPED, _MEANT = "０１２３４５６７８９．− \u00a0\u202f'", "0123456789.-"  # what has no counterpart is dropped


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
