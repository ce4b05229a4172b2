"""Cells that hold several values, read as a person would read them."""

from __future__ import annotations

import ast
import csv
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novrec.errors import InputError
from novrec.text import printable

NO_VALUE = {"", "(no genres listed)"}  # the second is MovieLens's
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BRACKETED = r"(?s)^(\[.*\]|\{.*\}|\(\s*(['\"].*)?\))$"


def value_lists(column: pa.Array, separator: str | None, label: str) -> pa.ListArray:
    """A list of distinct values for each cell of a list column or a text column. `label` names the column."""
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        column = _split(pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null(""), separator, label)
    values = one_spelling(pc.list_flatten(column).cast(pa.string())).dictionary_encode()
    codes, rows = np.asarray(values.indices.fill_null(-1)), np.asarray(pc.list_parent_indices(column))
    _, first = np.unique(rows.astype(np.int64) * (len(values.dictionary) + 1) + codes + 1, return_index=True)
    kept = np.sort(first[codes[first] >= 0])
    offsets = np.searchsorted(rows[kept], np.arange(len(column) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values.dictionary.take(codes[kept]))


def one_spelling(values: pa.Array) -> pa.Array:
    """`comedy`, ` Comedy` and `Comedy.` all in whichever spelling is commonest, and null for no value."""
    counted = pc.value_counts(values.drop_null())
    found, tallies = counted.field("values"), Counter[str]()
    spellings = [unicodedata.normalize("NFC", value).strip() for value in found.to_pylist()]
    for spelling, count in zip(spellings, counted.field("counts").to_pylist(), strict=True):
        tallies[spelling] += count
    commonest = {_plain(spelling): spelling for spelling in sorted(tallies, key=lambda s: (tallies[s], -len(s), s))}
    chosen = [None if spelling in NO_VALUE else commonest[_plain(spelling)] for spelling in spellings]
    return pa.array(chosen, pa.string()).take(pc.index_in(values, found))


def _plain(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold().removesuffix(".")


def _split(cells: pa.Array, separator: str | None, label: str) -> pa.ListArray:
    distinct = pc.unique(cells)
    # "[REC]|Horror" and a lone "[unknown]" among plain cells are values, not lists.
    bracketed = pc.match_substring_regex(distinct, _BRACKETED)
    lists, plain = distinct.filter(bracketed), distinct.filter(pc.invert(bracketed))
    separator = _separator(plain, separator, label)
    parsed = pa.array([_listed(cell, separator, label) for cell in lists.to_pylist()], pa.list_(pa.string()))
    both = pa.concat_arrays([parsed, pc.split_pattern(plain, separator)])
    return both.take(pc.index_in(cells, pa.concat_arrays([lists, plain])))


def _separator(cells: pa.Array, named: str | None, label: str) -> str:
    """The named separator or `|`; in a column with neither, a comma or semicolon that clearly separates values."""
    for separator in filter(None, (named, "|")):
        if pc.any(pc.match_substring(cells, separator)).as_py():
            return separator
    for separator in () if named else ";,":
        several = cells.filter(pc.match_substring(cells, separator)).to_pylist()
        if several and _recombine(several, cells.to_pylist(), separator):
            return separator
        if several:
            raise InputError(
                f'{label}: "{printable(several[0][:80])}" may be one value or several.\n'
                f'Set items.separator = "{separator}" to split such cells, or "|" to keep them whole.'
            )
    return named or "|"


def _recombine(several: Sequence[str], cells: Sequence[str], separator: str) -> bool:
    """Whether most cells have a later piece that also starts a cell. Genres do, and "King, Stephen" does not."""
    starts = {cell.partition(separator)[0].strip() for cell in cells}
    mixed = sum(any(piece.strip() in starts for piece in cell.split(separator)[1:]) for cell in several)
    return 2 * mixed >= len(several)


def _listed(cell: str, separator: str, label: str) -> list[str]:
    """A list as Python, JSON, NumPy, Spark or PostgreSQL prints it."""
    inside = cell[1:-1].strip()
    if re.fullmatch(rf"(?s)(?:(?:{_QUOTED}|None|null|nan)[\s,]*+)*+", inside):
        with warnings.catch_warnings(action="ignore"):  # about escapes such as JSON's \/
            try:
                texts = [ast.literal_eval(text.replace(r"\/", "/")) for text in re.findall(_QUOTED, inside, re.DOTALL)]
                return [text.encode("utf-16", "surrogatepass").decode("utf-16") for text in texts]  # JSON's emoji
            except (SyntaxError, ValueError):
                pass
    elif not re.search(r"[\[\]{}\n]|['\"]\s*:|^'", inside):
        return next(csv.reader([inside.replace(separator, ",")], skipinitialspace=True))
    elif separator in cell and not re.search("['\"]", cell):
        return cell.split(separator)
    raise InputError(
        f'{label}: "{printable(cell[:80])}" is not a plain list of values.\n'
        "Write it as a|b or ['a', 'b'], or take the values out of it with items.query."
    )
