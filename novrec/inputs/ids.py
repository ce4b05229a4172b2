"""Ids: which values are usable as one, and whether each is always spelled alike."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.errors import InputError
from novrec.inputs.limits import MAX_ID_BYTES
from novrec.inputs.problems import Origin
from novrec.text import printable

# Past these, floats skip whole numbers, so ids have already been merged.
EXACT_BELOW: dict[T.DataType, int] = {T.FloatType(): 2**24, T.DoubleType(): 2**53}

_WHOLE_FLOAT = r"^(-?\d+)[.,]0+$"
_EXPONENT = r"^\d([.,]\d+)?[eE]\+\d\d$|^\d\.\d+E\d\d?$"  # as R, Python and spreadsheets write it, and as Java does
_EXACT_EXPONENT = r"^\d(\.\d\d?)?e\+(0\d|1[0-4])$|^\d\.\d+E(\d|1[0-4])$"  # R's 1e+05, and Java's 1.2345678E7
_ACCENT = "[\u0300-\u036f\u3099\u309a]"  # as a character of its own, the way macOS stores it
_WIDE = "".join(map(chr, range(0xFF01, 0xFF5F)))  # full-width letters
_JSON = r"""^(\{\s*["'}]|\[\s*(["'{\]]|\d+\s*[,\]])|\[object Object\]$)"""


def whole_id(rows: DataFrame, role: str, origin: Origin) -> tuple[Column, Column, Column]:
    """An id column, the condition that a row has no id, and the condition that its id is not exact.

    Floats and decimals become whole numbers, which they were before pandas met a null or a warehouse stored them.
    """
    column, kind, never = F.col(role), rows.schema[role].dataType, F.lit(False)
    if isinstance(kind, T.StringType):
        return column, column.isNull() | (F.trim(column) == ""), never
    if kind in EXACT_BELOW:
        exact = (F.abs(column) < EXACT_BELOW[kind]) & (column % 1 == 0)
        return F.when(exact, column.cast("long")), column.isNull() | F.isnan(column), ~exact
    if isinstance(kind, T.DecimalType) and kind.scale:
        whole = column.cast(T.DecimalType(kind.precision - kind.scale + 1))
        return whole, column.isNull(), whole != column
    if not isinstance(kind, T.NumericType | T.NullType):
        raise InputError(
            f"{origin.place(role)} holds {kind.simpleString()}, and an id is text or a whole number.\n"
            f"Name another column, or convert it in {origin.name}.query, with hex(), CAST(... AS string) or id.key."
        )
    return column, column.isNull(), never


def code_of(rows: DataFrame, name: str) -> Column:
    """A column of codes, such as baskets or kinds of event, as text in which 101 and 101.0 agree. Null if empty."""
    column, kind = F.col(name), rows.schema[name].dataType
    if kind in EXACT_BELOW:  # Java would print 1.0E7
        column = F.when(F.abs(column) < 1e27, column.cast("decimal(38, 10)"))
    if isinstance(kind, T.FractionalType):  # Spark 3.5 would print 0E-10
        column = F.when(column == 0, "0").otherwise(column.cast("string"))
    text = F.trim(column.cast("string"))
    has_fraction = text.endswith("0") & (text.contains(".") | text.contains(","))
    return F.when(has_fraction, F.regexp_replace(text, r"^(-?\d+)[.,](0|00|0{4,})$", "$1")).when(text != "", text)


def label_of(rows: DataFrame, name: str) -> Column:
    """`code_of` for words that people type, such as kinds of event: without case, full width or a full stop."""
    code = code_of(rows, name)
    narrow = F.when(code >= _WIDE[0], F.translate(code, _WIDE, unicodedata.normalize("NFKC", _WIDE))).otherwise(code)
    return F.lower(F.btrim(narrow, F.lit(".")))


def any_odd(ids: pa.Array) -> bool:
    """Whether `id_faults` could find anything in a set that has these ids."""
    odd = pc.match_substring_regex(ids, f"{_WHOLE_FLOAT}|{_EXPONENT}|{_JSON}|{_ACCENT}")
    return bool(pc.any(pc.or_(odd, pc.greater(pc.binary_length(ids), MAX_ID_BYTES))).as_py())


def id_faults(ids: pa.Array) -> Iterator[str]:
    """What is wrong with the distinct ids of one column, and what to do."""
    if not any_odd(ids):
        return
    exponents = _matching(ids, _EXPONENT)
    if len(long := ids.filter(pc.greater(pc.binary_length(ids), MAX_ID_BYTES))):
        yield f"has an id of more than {MAX_ID_BYTES:,} bytes: {_some(long)}.\nCheck that the right column is named."
    if len(objects := _matching(ids, _JSON)):
        yield (
            f"has JSON where an id should be: {_some(objects)}.\nTake it out in a `query`, as id.key if every row has "
            "an object, or else as coalesce(get_json_object(id, '$.key'), id)."
        )
    if len(rounded := exponents.filter(pc.invert(pc.match_substring_regex(exponents, _EXACT_EXPONENT)))):
        yield (
            f"has ids that a spreadsheet or a float may have rounded: {_some(rounded.sort())}, of which the first "
            f"stands for {respelled(rounded.sort()[:1])[0]}.\nExport the file again, with the ids as text."
        )
    wholes = respelled(ids)
    counted = pc.value_counts(wholes)
    if len(twice := counted.field("values").filter(pc.greater(counted.field("counts"), 1))):
        yield (
            f"spells one id in several ways: {_some(ids.filter(pc.equal(wholes, pc.min(twice))).sort())}.\n"
            "Export them alike, or convert numbers in a `query`, with CAST(... AS decimal(38, 0))."
        )


def respelled(ids: pa.Array) -> pa.Array:
    """The ids, with `101.0` as `101`, `1e+05` as `100000`, and every accent as a character of its own."""
    has_exponent = pc.match_substring_regex(ids, _EXPONENT)
    expanded = [f"{Decimal(text.replace(',', '.')):f}" for text in ids.filter(has_exponent).to_pylist()]
    ids = pc.replace_with_mask(ids, has_exponent, pa.array(expanded, pa.string()))
    return pc.utf8_normalize(pc.replace_substring_regex(ids, _WHOLE_FLOAT, r"\1"), "NFD")


def check_ids_match(
    name: str, ids: pa.Array, other_name: str, other_ids: pa.Array, *, spelling_only: bool = False, each: bool = False
) -> None:
    """Refuse two sets of ids, as text, that share none, or that spell some of them differently.

    `spelling_only` is for sets that may rightly share none. A few ids may differ only in case or leading zeros, and be
    different ids, unless `each` is set.
    """
    ids, other_ids = pc.unique(ids).drop_null(), pc.unique(other_ids).drop_null()
    if not (len(ids) and len(other_ids)):
        return
    unmatched = ids.filter(pc.invert(pc.is_in(ids, other_ids)))
    spare = other_ids.filter(pc.invert(pc.is_in(other_ids, ids)))
    matched = len(ids) - len(unmatched)
    # A tenth of ISBNs, and more of short numbers, lose a leading zero in a spreadsheet.
    for plain, allowed in [(unspelled, 0 if each else matched / 20), (respelled, 0)] if len(spare) else []:
        twins = pc.index_in(plain(unmatched), plain(spare))
        if (nearly := len(twins) - twins.null_count) > allowed:
            ours, theirs = unmatched.filter(twins.is_valid())[:1], spare.take(twins.drop_null()[:1])
            raise InputError(
                f"{nearly:,} ids are spelled differently: {name} has {_some(ours)} where {other_name} has "
                f"{_some(theirs)}.\nIds match as text. Export both alike, or convert one in a `query`."
            )
    if not (matched or spelling_only):
        raise InputError(
            f"No id in {name} ({_some(ids)}) is in {other_name} ({_some(other_ids)}).\n"
            "Check that the right columns are named, and that both use the same ids."
        )


def unspelled(ids: pa.Array) -> pa.Array:
    """What is left of each id after a spreadsheet, a float or a change of case."""
    return pc.utf8_ltrim(pc.utf8_lower(respelled(pc.utf8_trim_whitespace(ids))), "0")


def _matching(ids: pa.Array, pattern: str) -> pa.Array:
    return ids.filter(pc.match_substring_regex(ids, pattern))


def _some(ids: pa.Array) -> str:
    shown = ", ".join(f'"{printable(text[:80])}"' for text in ids[:3].to_pylist())
    return re.sub(_ACCENT, lambda accent: f"<{unicodedata.name(accent[0])}>", shown)
