"""From a list of files to a source, by their format and size."""

from __future__ import annotations

import codecs
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F

from novrec.config.inputs import Input
from novrec.config.secrets import redacted
from novrec.errors import InputError
from novrec.inputs.delimited import Delimited
from novrec.inputs.files import File
from novrec.inputs.json_lines import JsonLines
from novrec.inputs.names import quoted, spelled_as
from novrec.inputs.problems import NOT_UTF8, PROBLEM, marked
from novrec.inputs.source import Source
from novrec.text import decoded, printable

# A full spreadsheet of a million rows is about this size, and Python parses it in the time that Spark takes to warm up.
SMALL_BYTES = 32 << 20
HEAD_BYTES = 256 << 10
HEAD_READERS = 8  # an object store answers slowly, but many requests at a time

ALIASES = {"tsv": "csv", "dat": "csv", "jsonl": "json", "ndjson": "json"}
EXTENSIONS = {"csv": "csv", "tab": "csv", "json": "json", "parquet": "parquet", "orc": "orc", "avro": "avro"} | ALIASES
SIGNATURES = {b"PAR1": "parquet", b"ORC\x11": "orc", b"ORC\n": "orc", b"Obj\x01": "avro", b"{": "json"}
UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\xfd7zXZ": "packed with xz",
    b"\x1f\x8b": "packed with gzip, but its name does not end in .gz",
}
TABLE_FOLDERS = {"_delta_log": "delta", ".hoodie": "hudi"}  # their Parquet files still hold rows that were deleted


@dataclass(frozen=True)
class Files:
    """One input's files, and what is needed to read them."""

    name: str
    settings: Input
    files: Sequence[File]
    expected: Collection[str]
    spark: SparkSession | None

    def opened(self, *, for_driver: bool = False) -> Source:
        """`for_driver` says that all the rows will be collected anyway, so no size is too large to parse there."""
        label, form = redacted(self.settings.path), self._format()
        if form not in ("csv", "json"):
            if form == "parquet" and for_driver and self.files[0].place.is_local:
                return Source(label, self._joined([_parquet(file) for file in self.files]), self.spark)
            return Source(label, self._load(form, self.files), self.spark)
        if for_driver or sum(file.unpacked_bytes for file in self.files) <= SMALL_BYTES:
            table = self._joined([self._parsed(form, file) for file in self.files])
            rows = table.drop_columns(PROBLEM) if table[PROBLEM].null_count == len(table) else table
            return Source(label, rows, self.spark, text=table)
        return self._split(form, label)

    def _format(self) -> str:
        first = self.files[0]
        if self.settings.format:
            return ALIASES.get(self.settings.format.lower(), self.settings.format.lower())
        if marker := next(filter(first.root.exists, TABLE_FOLDERS), None):
            return TABLE_FOLDERS[marker]
        forms = {EXTENSIONS.get(file.extension[1:]): file for file in self.files}
        if len(forms) > 1:
            raise InputError(
                f"{self.name}.path has files of several kinds: {' and '.join(map(str, forms.values()))}.\n"
                f"Narrow it with a glob, such as *.csv, or set {self.name}.format."
            )
        start = first.read(8).removeprefix(codecs.BOM_UTF8)
        for signature, what in UNREADABLE.items():
            if start.startswith(signature):
                raise InputError(f"{first} is {what}.\nSave it as CSV or Parquet; text may be packed as .gz or .bz2.")
        return next(iter(forms)) or next((form for sign, form in SIGNATURES.items() if start.startswith(sign)), "csv")

    def _layout(self, form: str, text: str) -> Delimited | JsonLines:
        return (
            JsonLines()
            if form == "json"
            else Delimited.of(text, redacted(self.settings.path), self.settings, self.expected)
        )

    def _parsed(self, form: str, file: File) -> pa.Table:
        advice = f'Set {self.name}.encoding to the encoding that it has, such as "cp1250" or "cp932".'
        text = decoded(file.read(), str(file), self.settings.encoding, advice=advice)
        if "\0" in text[:4]:
            raise InputError(
                f"{file} is not text, or is UTF-16 with no byte-order mark.\n"
                f'Set {self.name}.format, or {self.name}.encoding = "utf-16-le".'
            )
        return self._layout(form, text).table(text, str(file))

    def _joined(self, tables: Sequence[pa.Table]) -> pa.Table:
        """The parts of a folder as one table, column by name, with the columns that their folders' names give."""
        first, parts = max(tables, key=len).column_names, []
        for file, table in zip(self.files, tables, strict=True):
            if len(table):
                table = table.rename_columns(self._aligned(table.column_names, first, file))
            for name, value in file.partitions.items():
                if name not in table.column_names:
                    table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
            parts.append(table)
        try:
            return pa.concat_tables([part for part in parts if len(part)] or parts[:1], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"The parts of {redacted(self.settings.path)} do not agree: {error}.") from None

    def _aligned(self, names: Sequence[str], first: Sequence[str], file: File) -> list[str]:
        aligned = spelled_as(names, first)
        if set(aligned).isdisjoint(set(first) - {PROBLEM}) and set(names) != set(first):
            raise InputError(
                f"{file} has none of the columns of the other parts. Its first is {printable(names[0])}.\n"
                f"Give every part a header, or set {self.name}.columns."
            )
        return aligned

    def _split(self, form: str, label: str) -> Source:
        """Large text stays on Spark's splittable reader, with one scan for each layout among the parts."""
        # The last part is the newest, where they are named by date, and may have keys that were added since the first.
        ends = {str(file): self._head(file) for file in (self.files[0], self.files[-1])}
        samples = [self._layout(form, text).table(text, name, whole=False) for name, text in ends.items()]
        aligned = [part.rename_columns(spelled_as(part.column_names, samples[0].column_names)) for part in samples]
        sample = pa.concat_tables(aligned, promote_options="permissive")

        def layout_of(file: File) -> Delimited | JsonLines:
            return JsonLines(sample.schema) if form == "json" else self._layout(form, self._head(file))

        groups, frames = defaultdict(list), []
        with ThreadPoolExecutor(HEAD_READERS) as pool:
            for layout, file in zip(pool.map(layout_of, self.files), self.files, strict=True):
                groups[layout].append(file)
        for layout, files in groups.items():
            frame = layout.frame(self._lines(files))
            frames.append(frame.toDF(*self._aligned(frame.columns, sample.column_names, files[0])))
        rows = reduce(lambda some, more: some.unionByName(more, allowMissingColumns=True), frames)
        return Source(label, rows, self.spark, text=sample)

    def _head(self, file: File) -> str:
        head = file.read(HEAD_BYTES)
        if b"\0" in head[:4] or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not self._charset():
            raise InputError(
                f"{file} is in {self.settings.encoding or 'UTF-16'}, which Spark cannot split between tasks, and the "
                f"input is over {SMALL_BYTES >> 20} MiB.\nSave it as UTF-8, or as Parquet."
            )
        lines = head.removeprefix(codecs.BOM_UTF8).splitlines()
        return b"\n".join([*lines[: -1 if len(head) == HEAD_BYTES else None], b""]).decode(self._charset(), "replace")

    def _charset(self) -> str:
        """Java's name for the encoding, if it is one that every version of Spark decodes."""
        known = {"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "ascii": "UTF-8", "iso8859-1": "ISO-8859-1"}
        return known.get(codecs.lookup(self.settings.encoding or "utf-8").name, "")

    def _lines(self, files: Sequence[File]) -> DataFrame:
        lines, line = self._load("text", files), F.col("value")
        partitions = [F.col(quoted(name)).cast("string") for name in lines.columns if name != "value"]
        if self._charset() == "UTF-8":
            shown = F.regexp_replace(line, "\ufffd", "?")
            problem = F.when(_is_not_utf8(line, lines.sparkSession), marked(NOT_UTF8, shown))
        else:
            line, problem = F.decode(line.cast("binary"), self._charset()), F.lit(None).cast("string")
        return lines.select(line.alias("value"), *partitions, problem.alias(PROBLEM))

    def _load(self, form: str, files: Sequence[File]) -> DataFrame:
        assert self.spark
        reader: DataFrameReader = self.spark.read.format(form)
        if form not in ("text", "parquet", "orc", "avro"):
            return reader.load(self.settings.path)  # a table format knows its own files
        if any(file.partitions for file in files):
            reader = reader.option("basePath", files[0].root.uri)
        return reader.option("mergeSchema", len(files) > 1).load([file.place.pattern for file in files])


def _parquet(file: File) -> pa.Table:
    try:
        return pq.ParquetFile(file.place.path).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error}\nCheck that it is whole.") from None


def _is_not_utf8(line: Column, spark: SparkSession) -> Column:
    if spark.version.startswith("3."):
        # A pattern sees the line as Java decodes it, with a replacement character where `contains` sees none.
        return line.rlike("\ufffd") & ~line.contains("\ufffd")
    return ~F.is_valid_utf8(line)
