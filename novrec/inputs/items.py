"""The items table in one shape, on the driver: id, title, genres, features, and the columns of caps and boosts."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F
from pyspark.sql import types as T

from novrec.config.inputs import Items
from novrec.errors import InputError
from novrec.inputs import problems
from novrec.inputs.cells import one_spelling, value_lists
from novrec.inputs.ids import id_faults
from novrec.inputs.limits import MAX_FIELD_CHARACTERS, MAX_ITEMS_BYTES, check_catalogue_size
from novrec.inputs.marking import marked
from novrec.inputs.numbers import number_of
from novrec.inputs.problems import PROBLEM, SEPARATOR, Tally
from novrec.inputs.source import Source
from novrec.progress import log
from novrec.text import printable, quoted

COLLECTED_UNCOUNTED = 300_000  # most catalogues then take one pass
LARGEST_BOOST = 10**9


@dataclass(frozen=True)
class ItemsTable:
    table: pa.Table
    id_type: T.DataType
    skipped: dict[str, Any]
    origin: problems.Origin


def items_of(source: Source, settings: Items, merchandising: Mapping[str, tuple[str, str]]) -> ItemsTable:
    """`merchandising` is `Config.merchandising_columns`."""
    named = {"item_id": ("items.id", settings.id), "title": ("items.title", settings.title)}
    named |= {"genres": ("items.genres", settings.genres)}
    named |= {f"feature:{name}": ("the key in [items.features]", name) for name in settings.features}
    named |= merchandising
    chosen = {role: source.column(key, name) for role, (key, name) in named.items() if name}
    origin = problems.Origin("items", source.label, settings, chosen)
    rows, id_type = _collected(source, origin)
    if rows.nbytes > MAX_ITEMS_BYTES:
        raise InputError(
            f"The named columns of {source.label} take over {MAX_ITEMS_BYTES >> 30} GB, which is the limit.\n"
            "Cut long texts with items.query, such as left(description, 1000)."
        )
    tally, rows = Tally.of(rows["problem"]), rows.filter(rows["problem"].is_null())
    ids = rows["item_id"].cast(pa.string()).combine_chunks()
    if fault := next(iter(id_faults(pc.unique(ids))), None):
        raise InputError(f"{origin.place('item_id')} {fault}")

    kinds = {"title": "text", "genres": "tags"} | {f"feature:{name}": kind for name, kind in settings.features.items()}
    columns, tags = {"item_id": ids}, {chosen.get(role) for role, kind in kinds.items() if kind == "tags"}
    for role in merchandising:
        if role.startswith("boost:"):
            columns[role] = _boosts(rows[role].combine_chunks(), ids, origin.place(role))
        else:
            kinds[role] = "tags" if chosen[role] in tags or pa.types.is_nested(rows[role].type) else "category"
    for role, kind in kinds.items():
        column = rows[role].combine_chunks() if role in chosen else pa.nulls(len(rows), pa.string())
        label = origin.place(role) if role in chosen else ""
        if role in chosen and len(column) and column.null_count == len(column):
            log.warning("%s has no values", label)
        columns[role] = _values(column, kind, settings.separator, label)
    table, repeats = _without_repeats(pa.table(columns))
    tally = tally.plus(replace(Tally.of(pa.array(repeats, pa.string())), rows=0))
    origin.check(tally)
    return ItemsTable(table, id_type, tally.report, origin)


def _collected(source: Source, origin: problems.Origin) -> tuple[pa.Table, T.DataType]:
    """The named columns and `problem` on the driver, and the type of the ids."""
    rows = source.rows(origin.columns)
    boosts = [role for role in origin.columns if role.startswith("boost:")]
    if isinstance(rows, pa.Table) and rows["item_id"].type == pa.string() and not boosts:
        check_catalogue_size(len(rows), source.label)
        missing = pc.equal(pc.utf8_trim_whitespace(rows["item_id"]), "").fill_null(True)
        marks = problems.mark(missing, problems.reason_of(problems.MISSING, "item_id"), pa.scalar(""))
        marks = pc.coalesce(rows[PROBLEM], marks) if PROBLEM in rows.column_names else marks
        return rows.append_column("problem", marks), T.StringType()
    values = {role: F.col(quoted(role)) for role in origin.columns if role != "item_id"}
    frame = source.frame(origin.columns)
    for role in boosts:
        number = number_of(frame, role, origin.settings.decimal)
        values[role] = F.struct(values[role].cast("string").alias("text"), number.alias("number"))
    frame = marked(frame, origin, values)
    if len(rows := source.collected(frame.limit(COLLECTED_UNCOUNTED))) == COLLECTED_UNCOUNTED:
        with problems.reading(source.label):  # before they could fill the driver's memory
            check_catalogue_size(source.frame({"id": origin.columns["item_id"]}).count(), source.label)
        rows = source.collected(frame)
    return rows, frame.schema["item_id"].dataType


def _boosts(cells: pa.StructArray, ids: pa.Array, label: str) -> pa.Array:
    """From each cell's text and number. A boost that cannot be read stops the run, since a guess would move lists."""
    texts, numbers = (cells.field(name).to_pandas() for name in ("text", "number"))
    numbers[texts.fillna("").str.strip().isin(["", "NaN"])] = 1.0
    if len(unusable := np.flatnonzero(~numbers.between(0, LARGEST_BOOST))):
        row = unusable[0]
        raise InputError(
            f'{label} has "{printable(texts[row][:80])}" for item {printable(ids[row].as_py())}, and a boost is a '
            f"number from 0 to {LARGEST_BOOST:,}.\nCorrect it, or leave it empty for 1."
        )
    return pa.array(numbers, pa.float32())


def _values(column: pa.Array, kind: str, separator: str | None, label: str) -> pa.Array:
    try:
        if kind == "tags":
            return value_lists(column, separator, label)
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            column = pc.binary_join(value_lists(column, None, label), ", ")
        texts = column.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"{label} holds {column.type}, not text.\nTake the text out of it with items.query.") from None
    if (pc.max(pc.utf8_length(texts)).as_py() or 0) > MAX_FIELD_CHARACTERS:
        raise InputError(f"{label} has a field of over {MAX_FIELD_CHARACTERS:,} characters.\nCut it with items.query.")
    return one_spelling(texts) if kind == "category" else _composed(texts)


def _composed(texts: pa.Array) -> pa.Array:
    """Each text in Unicode's NFC. Asked for that, `utf8_normalize` of pyarrow 18 takes accented letters apart."""
    others = pc.invert(pc.string_is_ascii(texts).fill_null(True))
    composed = [unicodedata.normalize("NFC", text) for text in texts.filter(others).to_pylist()]
    return pc.replace_with_mask(texts, others, pa.array(composed, pa.string()))


def _without_repeats(table: pa.Table) -> tuple[pa.Table, list[str]]:
    """One row an id, chosen by content so that the order of rows does not matter, and a mark for each that differed."""
    counted = pc.value_counts(table["item_id"])
    repeated = pc.is_in(table["item_id"], counted.field("values").filter(pc.greater(counted.field("counts"), 1)))
    versions = {repr(row): row for row in table.filter(repeated).to_pylist()}
    kept: dict[str, dict[str, object]] = {}
    marks = []
    for text in sorted(versions, key=lambda text: (-len(text), text)):
        row = versions[text]
        if kept.setdefault(row["item_id"], row) is not row:
            marks.append(problems.REPEATED + SEPARATOR + row["item_id"])
    single = table.filter(pc.invert(repeated))
    return pa.concat_tables([single, pa.Table.from_pylist(list(kept.values()), table.schema)]).combine_chunks(), marks
