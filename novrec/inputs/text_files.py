"""Text files as a source. One parser reads them at any size: on the driver if they are small, else in Spark's tasks."""

import pickle
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from novrec.config.inputs import Input
from novrec.errors import InputError
from novrec.inputs.columnar import spark_like
from novrec.inputs.delimited import Delimited
from novrec.inputs.files import File, of_each
from novrec.inputs.interactions import KEYS
from novrec.inputs.json_lines import as_text, json_table
from novrec.inputs.names import UNNAMED, folded, matches, spelled_as
from novrec.inputs.pieces import parsed_in_tasks
from novrec.inputs.problems import PROBLEM, reading
from novrec.inputs.source import Source
from novrec.text import decoded, encoding_of, printable

SMALL_BYTES = 32 << 20  # a full spreadsheet of a million rows, which is parsed in the time that Spark takes to warm up
HEAD_BYTES = 256 << 10
MAX_UNCUT_BYTES = 2 << 30  # what Arrow parses at once

Wanted = Callable[[str], bool]  # whether a column is to be read


@dataclass(frozen=True)
class Part:
    """What it takes to parse one file, wherever its bytes are."""

    decoded: Callable[[bytes], str]
    parsed: Callable[..., pa.Table]  # `Delimited.table` or `json_table`
    header: Sequence[str]
    partitions: Mapping[str, str | None]
    splits: bool  # whether it may be cut at any line end

    def table(self, data: bytes, is_first: bool, wanted: Wanted, *, check: bool = True) -> pa.Table:
        table = self.parsed(self.decoded(data), is_first, wanted, check=check)
        for name, text in self.partitions.items():
            if not matches(name, table.column_names):
                table = table.append_column(name, pa.repeat(pa.scalar(text, pa.string()), len(table)))
        return table


def text_source(
    key: str, label: str, settings: Input, files: Sequence[File], form: str, expected: Collection[str]
) -> Source:
    """`key` is the input's table in the config, and `expected` has the folded names that a header may have."""
    parts, spark = of_each(files, partial(_part, key, settings, form, expected)), files[0].place.spark
    headers = {(*part.header, *part.partitions): None for part in parts}
    _check_headers(key, {part.header: file for file, part in zip(files, parts, strict=True)})
    # The last part is the newest, where they are named by date.
    start = [parts[at].table(_head(files[at]), True, bool, check=False) for at in sorted({0, len(files) - 1})]
    is_small = sum(file.unpacked_bytes for file in files) <= SMALL_BYTES
    tables = [part.table(file.read(), True, bool) for file, part in zip(files, parts, strict=True) if is_small]
    schemas = [pa.schema(dict.fromkeys(names, "string")) for names in headers] + [t.schema for t in start + tables]

    def in_tasks(wanted: Wanted, finish: Callable[[pa.Table], pa.Table], shape: pa.Schema) -> DataFrame:
        splits = {file: part.splits for file, part in zip(files, parts, strict=True)}
        return parsed_in_tasks(splits, lambda at, data, top: finish(parts[at].table(data, top, wanted)), shape)

    def of_pieces(wanted: Wanted, summary: Callable[[pa.Table], Any]) -> list[Any]:
        found = in_tasks(
            wanted, lambda rows: pa.table({"_": [pickle.dumps(summary(rows))]}), pa.schema({"_": "binary"})
        )
        with reading(label):
            return [pickle.loads(row[0]) for row in found.collect()]

    # A log reads plain values, from keys that it names. Anything else needs the keys and shapes of every JSON row.
    is_log = key == "interactions" and not settings.query
    needs = [name for each in KEYS.values() if is_log and (name := getattr(settings, each))]
    if form == "json" and not is_small and not (needs and all(matches(name, start[0].schema.names) for name in needs)):
        schemas += of_pieces(bool, lambda rows: rows.schema)
    types = {name: pa.string() if needs else spark_like(kind, pa.string()) for name, kind in _merged(schemas).items()}

    def read(names: Sequence[str], parsed: Sequence[pa.Table] = tables) -> pa.Table | DataFrame:
        if not parsed:
            return in_tasks(_among(names), partial(_shaped, types, names), _shape(types, names))
        rows = pa.concat_tables(_shaped(types, names, table) for table in parsed)
        return rows.drop_columns(PROBLEM) if names and rows[PROBLEM].null_count == len(rows) else rows

    def summaries(names: Sequence[str], summary: Callable[[pa.Table], Any]) -> list[Any]:
        if is_small:
            return [summary(read(names))]
        return of_pieces(_among(names), lambda rows: summary(_shaped(types, names, rows)))

    if not (columns := [name for name in types if name != PROBLEM]):
        raise InputError(f"{label} has no JSON object with a key.\nWrite one object a line, or one array of them.")
    texts = [name for name in columns if types[name] == "string"]
    return Source(label, columns, read, spark, read(texts, start), summaries)


def _part(key: str, settings: Input, form: str, expected: Collection[str], file: File) -> Part:
    head, advice = _head(file), f'Set {key}.encoding to the encoding that it has, such as "cp1250" or "utf-16-le".'
    # A start in plain ASCII says nothing yet, and leaves the encoding to each piece.
    encoding = settings.encoding or (None if head.isascii() else encoding_of(head, str(file), advice))
    decode = partial(decoded, name=str(file), encoding=encoding, advice=advice)
    if "\0" in (start := decode(head))[:4]:
        raise InputError(f"{file} is not text, or is UTF-16 with no byte-order mark.\n{advice}")
    layout = None if form == "json" else Delimited.of(start, str(file), key, settings, expected)
    splits = not _is_wide(head) and (layout.splits(start) if layout else not start.lstrip().startswith("["))
    if not splits and file.unpacked_bytes > MAX_UNCUT_BYTES:
        raise InputError(f"{file} is over 2 GB, and cannot be cut at line ends.\nSave it in parts, or as Parquet.")
    return Part(decode, layout.table if layout else json_table, layout.names if layout else (), file.partitions, splits)


def _head(file: File) -> bytes:
    """The whole lines at the start of a file."""
    head = file.read(HEAD_BYTES)
    end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
    return head if len(head) < HEAD_BYTES or not end else head[: end + -end % 4 * _is_wide(head)]


def _is_wide(head: bytes) -> bool:
    """Whether a file is in UTF-16 or UTF-32, where the byte of a line feed may be a part of any letter."""
    return b"\0" in head[:1000]


def _check_headers(key: str, headers: Mapping[Sequence[str], File]) -> None:
    """A part without a header would lose its first row to one."""
    named = [names for names in headers if not all(map(UNNAMED.fullmatch, names))]
    if odd := next((names for names in named if {*map(folded, names)}.isdisjoint(map(folded, named[0]))), None):
        raise InputError(
            f"{headers[odd]} starts with {printable(odd[0])}, and has none of the columns of {headers[named[0]]}.\n"
            f"Give every part a header, or set {key}.columns."
        )


def _merged(schemas: Iterable[pa.Schema]) -> dict[str, pa.DataType]:
    """Every part's columns, as the first to have each spells it. One whose types do not agree is text."""
    types: dict[str, pa.DataType] = {}
    for schema in schemas:
        for name, kind in zip(spelled_as(schema.names, list(types)), schema.types, strict=True):
            both = [pa.schema({name: each}) for each in (types.get(name, kind), kind)]
            try:
                types[name] = pa.unify_schemas(both, promote_options="permissive").types[0]
            except pa.ArrowException:
                types[name] = pa.string()
    return types


def _among(names: Sequence[str]) -> Wanted:
    return lambda name: bool(matches(name, names))


def _shape(types: Mapping[str, pa.DataType], names: Sequence[str]) -> pa.Schema:
    return pa.schema({name: types[name] for name in [*names, PROBLEM]})


def _shaped(types: Mapping[str, pa.DataType], names: Sequence[str], table: pa.Table) -> pa.Table:
    """The named columns of one piece, with the spellings and types that the whole input has."""
    table, shape = table.rename_columns(spelled_as(table.column_names, list(types))), _shape(types, names)

    def column(name: str, kind: pa.DataType) -> pa.Array:
        if name not in table.column_names or table[name].null_count == len(table):
            return pa.nulls(len(table), kind)
        if table[name].type == kind:
            return table[name]
        return as_text(table[name].to_pylist()) if kind == pa.string() else pa.array(table[name].to_pylist(), kind)

    return pa.table([column(field.name, field.type) for field in shape], schema=shape)
