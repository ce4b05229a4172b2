"""CSV, TSV and MovieLens `.dat`: parsed on the driver when small, and line by line on Spark when large."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novrec.config.inputs import Input
from novrec.errors import InputError
from novrec.inputs.limits import MAX_FIELD_CHARACTERS
from novrec.inputs.names import distinct, folded, quoted
from novrec.inputs.problems import LINE_BREAK, MALFORMED, PROBLEM, SEPARATOR, marked
from novrec.progress import log
from novrec.text import printable

DELIMITERS = ["\t", ";", ",", "|"]  # a comma may be a decimal mark, so it yields to the first two
HEADER_WITHIN = 50  # lines
BATCH_ROWS = 20_000
ARROW_CHARACTERS = 2**31 // 4  # the most that surely fit one of Arrow's strings
STAND_IN = "\x1e"  # for a delimiter of several characters, which the csv module does not take


@dataclass(frozen=True)
class Delimited:
    """How one file is laid out."""

    names: tuple[str, ...]
    delimiter: str
    quote: str
    preamble: tuple[str, ...]  # the lines before the data: any title, and the header
    escape: str | None  # of a quote inside a field, where it is not doubled
    optional: int = 0  # unnamed columns at the end, which a row may lack

    @classmethod
    def of(cls, text: str, label: str, settings: Input, expected: Collection[str]) -> Delimited:
        """Work out a file's layout from its start. `expected` holds folded names that its header may have."""
        lines = text[: text.rfind("\n", 0, 1 << 20) + 1 or None].split("\n")[:HEADER_WITHIN]
        cells = [re.split(re.escape(settings.delimiter or "::") + "|[\t;,|]", line) for line in lines]
        filled = [[folded(cell) for cell in row if cell.strip(' "')] for row in cells]
        if settings.columns:
            start = next((number for number, row in enumerate(filled) if row), 0)
        else:
            start = max(range(len(lines)), key=lambda n: (len({*filled[n]} & {*expected}), min(len(filled[n]), 2)))
        delimiter = settings.delimiter or _sniffed(lines[start])
        quote = settings.quote if settings.quote is not None else '"' * (delimiter != "::")
        if settings.columns:
            is_header = filled[start] == [folded(name) for name in settings.columns]
            if not is_header and len({*filled[start]} & {*expected, *map(folded, settings.columns)}) > 1:
                raise InputError(
                    f"{label} starts with a header, {printable(lines[start][:80])}, and `columns` names others: "
                    f"{', '.join(settings.columns)}.\nRemove `columns`, which is for a file without a header."
                )
            # Names at the end that no row has are absent columns, as the timestamps are in some copies of MovieLens.
            width = max(line.count(delimiter) for line in lines) + 1
            return cls(
                distinct(settings.columns[:width]), delimiter, quote, tuple(lines[: start + is_header]), settings.escape
            )
        header = next(_rows(lines[start], delimiter, quote, strict=False), [""])
        named = max((place + 1 for place, name in enumerate(header) if name.strip()), default=1)
        return cls(distinct(header), delimiter, quote, tuple(lines[: start + 1]), settings.escape, len(header) - named)

    def table(self, text: str, label: str, *, whole: bool = True) -> pa.Table:
        """The rows of a text, every cell a string and an empty one null. Only a `whole` text has to be well formed."""
        if above := [line for line in self.preamble[:-1] if line.strip()]:
            log.warning("%s: skipped the lines above the header on line %d: %r", label, len(self.preamble), above[:3])
        body = "".join(text.split("\n", len(self.preamble))[len(self.preamble) :])
        # Without quotes, splitting is parsing, and Arrow does it much faster.
        if len(body) < ARROW_CHARACTERS and not (self.quote and self.quote in body):
            return self._tabled(pc.split_pattern(pc.split_pattern(pa.array([body]), "\n").flatten(), self.delimiter))
        rows = _rows(body, self.delimiter, self.quote, self.escape, strict=whole)
        limit = csv.field_size_limit(MAX_FIELD_CHARACTERS)
        try:
            batches = [
                self._tabled(pa.array(batch, pa.list_(pa.string())))
                for batch in iter(lambda: list(islice(rows, BATCH_ROWS)), [])
            ]
        except csv.Error as error:
            line = len(self.preamble) + _line_of_fault(_rows(body, self.delimiter, self.quote, self.escape))
            cause = f"a field is longer than {MAX_FIELD_CHARACTERS:,} characters" if "limit" in str(error) else error
            raise InputError(
                f"{label}, line {line}: a quote is out of place or never closed ({cause}).\n"
                r'Double any quote inside a quoted field. Set escape = "\\" if backslashes mark them, or quote = "" if '
                "quotes are plain text in this file."
            ) from None
        finally:
            csv.field_size_limit(limit)
        return pa.concat_tables(batches)

    def frame(self, lines: DataFrame) -> DataFrame:
        """The same from a frame of lines in `value`, whose other columns are kept.

        Spark's CSV source is no faster, and reads a short row, a bad byte or half a quoted field without a word.
        """
        line, width = F.col("value"), len(self.names)
        # `btrim` is slow, so only the lines that start like a blank one get it.
        starts_blank = line.startswith(self.delimiter) | (line < "#")
        is_blank = starts_blank & (F.btrim(line, F.lit(self.delimiter + ' \t"')) == "")
        has_quote = line.contains(self.quote) if self.quote else F.lit(False)
        parsed = lines.where(~(line.isin(*self.preamble) | is_blank)).select(
            "*",
            F.when(~has_quote, F.split(line, re.escape(self.delimiter))).alias("novrec_plain"),
            F.when(has_quote, self._parsed(line)).alias("novrec_quoted"),
        )
        plain, inside = F.col("novrec_plain"), F.col("novrec_quoted")
        surplus = F.trim(F.array_join(F.slice(plain, width + 1, F.size(plain)), ""))
        ragged = (F.size(plain) < width - self.optional) | ((F.size(plain) > width) & (surplus != ""))
        problem = F.coalesce(
            PROBLEM,
            F.when(has_quote & ~line.rlike(self._closed_fields()), marked(LINE_BREAK, line)),
            F.when(F.when(has_quote, inside["bad"].isNotNull()).otherwise(ragged), marked(MALFORMED, line)),
        )
        cells = [F.trim(F.coalesce(F.get(plain, place), inside[f"c{place}"])) for place in range(width)]
        named = [F.when(cell != "", cell).alias(name) for cell, name in zip(cells, self.names, strict=True)]
        others = [quoted(name) for name in lines.columns if name not in ("value", PROBLEM)]
        return parsed.select(*named, *others, problem.alias(PROBLEM))

    def _parsed(self, line: Column) -> Column:
        """The fields `c0`, `c1` and so on, and `bad`, which is null unless there are too few or too many."""
        options = {"sep": self.delimiter, "quote": self.quote, "escape": self.escape or self.quote}
        options |= {"columnNameOfCorruptRecord": "bad"}
        options |= {"ignoreLeadingWhiteSpace": "true", "ignoreTrailingWhiteSpace": "true"}
        fields = [f"c{place} string" for place in range(len(self.names))]
        return F.from_csv(line, ", ".join([*fields, "bad string"]), options)

    def _closed_fields(self) -> str:
        """A pattern for a line in which every field that opens with a quote also closes it."""
        mark, split = re.escape(self.quote or '"'), re.escape(self.delimiter)
        escape = re.escape(self.escape or "")
        inside = f"[^{mark}{escape}]++|{mark}{mark}" + f"|{escape}." * bool(escape)
        field = rf"(?: *+{mark}(?:{inside})*+{mark}|(?! *{mark}))(?:(?!{split}).)*+"
        return rf"(?s)^{field}(?:{split}{field})*+$"

    def _tabled(self, lists: pa.ListArray) -> pa.Table:
        """From each row's cells. A row with none filled is dropped, and one with too few or too many is marked."""
        width = len(self.names)
        cells, offsets = pc.utf8_trim_whitespace(lists.flatten()), lists.offsets.to_numpy()
        if len(self.delimiter) > 1:
            cells = pc.replace_substring(cells, STAND_IN, self.delimiter)
        filled = np.asarray(pc.not_equal(cells, ""))
        before = np.concatenate([[0], np.cumsum(filled)])  # how many filled cells come before each
        kept = np.flatnonzero(before[offsets[1:]] > before[offsets[:-1]])
        starts, ends = offsets[kept], offsets[kept + 1]
        ragged = (ends - starts < width - self.optional) | (before[ends] > before[np.minimum(starts + width, ends)])
        columns = {}
        for place, name in enumerate(self.names):
            at = np.minimum(starts + place, ends - 1)
            columns[name] = cells.take(pa.array(at, mask=ragged | (starts + place >= ends) | ~filled[at]))
        marks = np.full(len(kept), None)
        examples = map(self.delimiter.join, lists.take(kept[ragged]).to_pylist())
        marks[ragged] = [MALFORMED + SEPARATOR + example for example in examples]
        return pa.table({**columns, PROBLEM: pa.array(marks, pa.string())})


def _sniffed(line: str) -> str:
    if "::" in line:
        return "::"
    sniffer = csv.Sniffer()
    sniffer.preferred = DELIMITERS
    try:
        return sniffer.sniff(re.sub(r'"[^"]*"', "x", line), "".join(DELIMITERS)).delimiter
    except csv.Error:
        return ","  # one column


def _rows(
    text: str, delimiter: str, quote: str, escape: str | None = None, *, strict: bool = True
) -> Iterator[list[str]]:
    if len(delimiter) > 1:
        text, delimiter = text.replace(delimiter, STAND_IN), STAND_IN
    return csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quotechar=quote or None,
        escapechar=escape,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )


def _line_of_fault(rows: Iterator[list[str]]) -> int:
    """Where the first row that cannot be parsed starts, which may be far above where that shows."""
    line = 0
    try:
        for _ in rows:
            line = rows.line_num  # type: ignore[attr-defined]
    except csv.Error:
        pass
    return line + 1
