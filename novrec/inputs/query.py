"""Spark SQL over an input's own rows and the named sources."""

from __future__ import annotations

import re
import uuid
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from novrec.inputs.names import folded, quoted
from novrec.inputs.numbers import UNCLEAR, number
from novrec.inputs.problems import PROBLEM
from novrec.inputs.source import Source

MOSTLY = 0.5


def words_of(query: str | None) -> set[str]:
    """Whatever may be the name of a source or a column, in lower case."""
    return {(inside or bare).lower() for inside, bare in re.findall(r"`([^`]+)`|'[^']*'|(\w+)", query or "")}


def queried(
    label: str, query: str, views: Mapping[str, tuple[Source, str | None]], texts: Collection[str], spark: SparkSession
) -> Source:
    """Run a query. `views` has each source by name, with its decimal mark. The `texts` columns, folded, stay text.

    The names hold for this query alone, so a view of the caller's that has the same name is left as it is.
    """
    compared = {word for word in map(folded, words_of(query)) if word not in texts}
    frames = {name: _typed(source, decimal, compared) for name, (source, decimal) in views.items()}
    hidden = {name: f"novrec_{uuid.uuid4().hex}" for name in frames}
    try:
        for name, frame in frames.items():
            whole = frame.where(F.col(PROBLEM).isNull()).drop(PROBLEM) if PROBLEM in frame.columns else frame
            whole.createTempView(hidden[name])
        named = ", ".join(f"{quoted(name)} AS (SELECT * FROM {view})" for name, view in hidden.items())
        rows = spark.sql(f"{'WITH ' * bool(named)}{named} SELECT * FROM ({query.strip().rstrip(';')}\n)")
    finally:
        for view in hidden.values():
            # `catalog.dropTempView` would also drop the caller's cache of the table behind the view.
            spark._jsparkSession.sessionState().catalog().dropTempView(view)
    # The query never saw the lines that could not be parsed, and they still have to be counted.
    for frame in frames.values():
        if PROBLEM in frame.columns:
            rows = rows.unionByName(frame.select(PROBLEM).dropna(), allowMissingColumns=True)
    return Source(label, rows, spark)


def _typed(source: Source, decimal: str | None, compared: Collection[str]) -> DataFrame:
    """Text that holds fractions, as numbers. Spark would compare it with 4 as an integer, and fail or cut it."""
    frame = source.frame()
    if source.text is None:
        return frame
    names = [name for name in source.text.column_names if name in frame.columns and folded(name) in compared]
    fractions = [name for name in names if _holds_fractions(source.text[name])]
    return frame.withColumns({name: number(F.col(quoted(name)), decimal) for name in fractions})


def _holds_fractions(column: pa.ChunkedArray) -> bool:
    if not pa.types.is_string(column.type):
        return False
    numeric = pc.mean(pc.match_substring_regex(column, r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?$")).as_py() or 0
    fractional = pc.any(pc.match_substring_regex(column, r"^[-+]?\d*[.,]\d+")).as_py()
    # "1,234" stays text, so that a rating can still be refused as unclear.
    unclear = pc.any(pc.match_substring_regex(column, UNCLEAR)).as_py()
    return bool(numeric > MOSTLY and fractional and not unclear)
