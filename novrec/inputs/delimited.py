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
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novrec.config.inputs import Input
from novrec.errors import InputError
from novrec.inputs.limits import MAX_FIELD_CHARACTERS
from novrec.inputs.names import distinct, folded, quoted
from novrec.inputs.problems import LINE_BREAK, MALFORMED, PROBLEM, SEPARATOR, marked

DELIMITERS = ["\t", ";", ",", "|"]  # a comma may be a decimal mark, so it yields to the first two
HEADER_WITHIN = 50  # lines
BATCH_ROWS = 20_000
STAND_IN = "\x1e"  # for a delimiter of several characters, which the csv module does not take


@dataclass(frozen=True)
class Delimited:
    """How one file is laid out."""

    names: tuple[str, ...]
    delimiter: str
    quote: str
    preamble: tuple[str, ...]  # the lines before the data: any title, and the header
    optional: int = 0  # unnamed columns at the end, which a row may lack

    @classmethod
    def of(cls, text: str, settings: Input, expected: Collection[str]) -> Delimited:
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
            # Names at the end that no row has are absent columns, as the timestamps are in some copies of MovieLens.
            width = max(line.count(delimiter) for line in lines) + 1
            return cls(distinct(settings.columns[:width]), delimiter, quote, tuple(lines[: start + is_header]))
        header = next(_rows(lines[start], delimiter, quote, strict=False), [""])
        named = max((place + 1 for place, name in enumerate(header) if name.strip()), default=1)
        return cls(distinct(header), delimiter, quote, tuple(lines[: start + 1]), len(header) - named)

    def table(self, text: str, label: str, *, whole: bool = True) -> pa.Table:
        """The rows of a text, every cell a string and an empty one null. Only a `whole` text has to be well formed."""
        body = "".join(text.split("\n", len(self.preamble))[len(self.preamble) :])
        if not (self.quote and self.quote in body):  # then splitting is parsing, and Arrow does it five times as fast
            lines = pc.split_pattern(pa.array([body], pa.large_string()), "\n").flatten().cast(pa.string())
            return self._tabled(pc.split_pattern(lines, self.delimiter))
        rows = _rows(body, self.delimiter, self.quote, strict=whole)
        limit = csv.field_size_limit(MAX_FIELD_CHARACTERS)
        try:
            batches = [
                self._tabled(pa.array(batch, pa.list_(pa.string())))
                for batch in iter(lambda: list(islice(rows, BATCH_ROWS)), [])
            ]
        except csv.Error as error:
            line = len(self.preamble) + _line_of_fault(body, self.delimiter, self.quote)
            cause = f"a field is longer than {MAX_FIELD_CHARACTERS:,} characters" if "limit" in str(error) else error
            raise InputError(
                f"{label}, line {line}: a quote is out of place or never closed ({cause}).\n"
                'Double any quote inside a quoted field. If quotes are plain text in this file, set quote = "".'
            ) from None
        finally:
            csv.field_size_limit(limit)
        return pa.concat_tables(batches)

    def frame(self, lines: DataFrame) -> DataFrame:
        """The same from a frame of lines in `value`, whose other columns are kept."""
        line, width = F.col("value"), len(self.names)
        others = [quoted(name) for name in lines.columns if name not in ("value", PROBLEM)]
        options = {"sep": self.delimiter, "quote": self.quote, "escape": self.quote, "columnNameOfCorruptRecord": "bad"}
        options |= {"ignoreLeadingWhiteSpace": "true", "ignoreTrailingWhiteSpace": "true"}
        schema = ", ".join([*(f"c{place} string" for place in range(width)), "bad string"])
        # Splitting is several times faster than parsing, and is all that a line without quotes needs.
        has_quote = line.contains(self.quote) if self.quote else F.lit(False)
        # `btrim` is slow, so only the lines that start like a blank one get it.
        starts_blank = line.startswith(self.delimiter) | (line < "#")
        is_blank = starts_blank & (F.btrim(line, F.lit(self.delimiter + ' \t"')) == "")
        parsed = lines.where(~(line.isin(*self.preamble) | is_blank)).select(
            "*",
            F.when(~has_quote, F.split(line, re.escape(self.delimiter))).alias("novrec_plain"),
            F.when(has_quote, F.from_csv(line, schema, options)).alias("novrec_quoted"),
        )
        plain, inside = F.col("novrec_plain"), F.col("novrec_quoted")
        surplus = F.trim(F.array_join(F.slice(plain, width + 1, F.size(plain)), ""))
        ragged = (F.size(plain) < width - self.optional) | ((F.size(plain) > width) & (surplus != ""))
        mark, split = re.escape(self.quote), re.escape(self.delimiter)
        closed = (
            rf"(?: *+{mark}(?:[^{mark}]++|{mark}{mark})*+{mark}|(?! *{mark}))(?:(?!{split}).)*+" if self.quote else ""
        )
        problem = (
            F.when(F.col(PROBLEM).isNotNull(), F.col(PROBLEM))
            .when(has_quote & ~line.rlike(rf"(?s)^{closed}(?:{split}{closed})*+$"), marked(LINE_BREAK, line))
            .when(F.when(has_quote, inside["bad"].isNotNull()).otherwise(ragged), marked(MALFORMED, line))
        )
        cells = [F.trim(F.coalesce(F.get(plain, place), inside[f"c{place}"])) for place in range(width)]
        named = [F.when(cell != "", cell).alias(name) for cell, name in zip(cells, self.names, strict=True)]
        return parsed.select(*named, *others, problem.alias(PROBLEM))

    def _tabled(self, lists: pa.ListArray) -> pa.Table:
        width = len(self.names)
        cells, offsets = pc.utf8_trim_whitespace(lists.flatten()), lists.offsets.to_numpy()
        if len(self.delimiter) > 1:
            cells = pc.replace_substring(cells, STAND_IN, self.delimiter)
        filled = np.asarray(pc.not_equal(cells, ""))
        before = np.concatenate([[0], np.cumsum(filled)])
        kept = np.flatnonzero(before[offsets[1:]] > before[offsets[:-1]])
        starts, ends = offsets[kept], offsets[kept + 1]
        ragged = (ends - starts < width - self.optional) | (before[ends] > before[np.minimum(starts + width, ends)])
        columns = {}
        for place, name in enumerate(self.names):
            at = np.minimum(starts + place, ends - 1)
            columns[name] = cells.take(pa.array(at, mask=ragged | (starts + place >= ends) | ~filled[at]))
        marks = np.full(len(kept), None)
        marks[ragged] = [
            MALFORMED + SEPARATOR + self.delimiter.join(row) for row in lists.take(kept[ragged]).to_pylist()
        ]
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


def _rows(text: str, delimiter: str, quote: str, *, strict: bool) -> Iterator[list[str]]:
    if len(delimiter) > 1:
        text, delimiter = text.replace(delimiter, STAND_IN), STAND_IN
    return csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )


def _line_of_fault(text: str, delimiter: str, quote: str) -> int:
    """Where the first row that cannot be parsed starts, which may be far above where that shows."""
    rows, line = _rows(text, delimiter, quote, strict=True), 0
    try:
        for _ in rows:
            line = rows.line_num  # type: ignore[attr-defined]
    except csv.Error:
        pass
    return line + 1
