"""From a source's columns to a fixed shape, with a `problem` column that is null for a usable row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novrec.inputs.ids import whole_id
from novrec.inputs.problems import INEXACT, MISSING, OUTSIDE_WINDOW, PROBLEM, SEPARATOR, Origin, reason_of
from novrec.text import quoted

Faults = Sequence[tuple[str, str, Column]]
"""Each fault that makes a row unusable, with the role of its column and its condition."""


def marked(
    rows: DataFrame, origin: Origin, values: Mapping[str, Column], faults: Faults = (), outside: Column | None = None
) -> DataFrame:
    """The ids among the origin's columns, the values, and the mark of each row's first fault."""
    ids, id_faults = {}, []
    for role in ("user_id", "item_id"):
        if role in origin.columns:
            ids[role], missing, inexact = whole_id(rows, role, origin)
            id_faults += [(MISSING, role, missing), (INEXACT, role, inexact)]
    reason = F.when(F.lit(False), "")
    for fault, role, condition in [*id_faults, *faults]:
        reason = reason.when(condition, reason_of(fault, role) + SEPARATOR + "?")
    cells = (F.substring(F.coalesce(F.col(quoted(role)).cast("string"), F.lit("")), 1, 40) for role in origin.columns)
    # Unlike `concat`, `replace` stops at a null, so the example is only put together for a faulty row.
    marks = [F.col(PROBLEM)] if PROBLEM in rows.columns else []
    marks += [] if outside is None else [F.when(outside, OUTSIDE_WINDOW)]
    marks += [F.replace(reason, F.lit("?"), F.concat_ws(", ", *cells))]
    return rows.select(*(value.alias(role) for role, value in {**ids, **values, "problem": F.coalesce(*marks)}.items()))
