"""Ids: which values are usable as one, and whether two inputs spell them alike."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.errors import InputError
from novrec.inputs.limits import MAX_ID_BYTES
from novrec.inputs.problems import INEXACT_ID, LONG_ID
from novrec.text import printable

# Past these, floats skip whole numbers, so ids have already been merged.
EXACT_BELOW: dict[T.DataType, int] = {T.FloatType(): 2**24, T.DoubleType(): 2**53}


def id_and_faults(frame: DataFrame, name: str, missing: str, label: str) -> tuple[Column, dict[str, Column]]:
    """An id column, and the condition for each reason that makes a row unusable.

    Floats become integers, since that is what they were before pandas met a null among them.
    """
    column, kind = F.col(name), frame.schema[name].dataType
    if isinstance(kind, T.StringType):
        return column, {
            missing: column.isNull() | (F.trim(column) == ""),
            LONG_ID: F.octet_length(column) > MAX_ID_BYTES,
        }
    if kind in EXACT_BELOW:
        exact = (F.abs(column) < EXACT_BELOW[kind]) & (column % 1 == 0)
        return F.when(exact, column.cast("long")), {missing: column.isNull() | F.isnan(column), INEXACT_ID: ~exact}
    if not isinstance(kind, T.NumericType | T.NullType):
        raise wrong_type(label, name, kind.simpleString())
    return column, {missing: column.isNull()}


def wrong_type(label: str, role: str, kind: str) -> InputError:
    return InputError(
        f"{label}: the column for {role} holds {kind}, and an id is text or a whole number.\n"
        "Name another column, or convert this one in a `query`, with hex() or CAST(... AS string)."
    )


def check_ids_match(
    name: str, ids: pa.Array, other_name: str, other_ids: pa.Array, *, spelling_only: bool = False
) -> None:
    """Refuse two sets of ids, as text, that share none, or that share far more once their spelling is ignored.

    `spelling_only` is for sets that may rightly share none.
    """
    ids, other_ids = pc.unique(ids).drop_null(), pc.unique(other_ids).drop_null()
    if not (len(ids) and len(other_ids)):
        return
    unmatched = ids.filter(pc.invert(pc.is_in(ids, other_ids)))
    spare = other_ids.filter(pc.invert(pc.is_in(other_ids, ids)))
    matched = len(ids) - len(unmatched)
    twins = pc.index_in(_unspelled(unmatched), _unspelled(spare))
    nearly = len(twins) - twins.null_count
    # A tenth of ISBNs, and more of short numbers, lose a leading zero in a spreadsheet.
    if nearly > matched / 20:
        ours, theirs = unmatched.filter(twins.is_valid())[0], spare[twins.drop_null()[0].as_py()]
        raise InputError(
            f'{nearly:,} ids are spelled differently: {name} has "{printable(ours.as_py())}" where {other_name} has '
            f'"{printable(theirs.as_py())}".\nIds match as text. Export both alike, or convert one in a `query`.'
        )
    if not (matched or spelling_only):
        raise InputError(
            f"No id in {name} ({_some(ids)}) is in {other_name} ({_some(other_ids)}).\n"
            "Check that the right columns are named, and that both use the same ids."
        )


def _unspelled(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_trim_whitespace(ids)), r"^0*(.+?)(?:[.,]0+)?$", r"\1")


def _some(ids: pa.Array) -> str:
    return ", ".join(f'"{printable(text)}"' for text in ids[:3].to_pylist())
