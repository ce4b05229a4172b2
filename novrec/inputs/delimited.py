"""CSV, TSV and MovieLens `.dat`. Arrow parses them, once their quotes are known to be in place."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from novrec.config.inputs import Input
from novrec.errors import InputError
from novrec.inputs.names import UNNAMED, distinct, folded
from novrec.inputs.problems import HEADER, MALFORMED, PROBLEM, mark
from novrec.progress import log
from novrec.text import printable

DELIMITERS = ["::", "\t", ";", ",", "|"]  # a comma may be a decimal mark, so it yields to those before it
HEADER_WITHIN = 50  # lines
STAND_IN = "\x1e"  # for a delimiter of several bytes, which Arrow does not take
NEWLINE = "\n"
NO_TEXT = pa.scalar(None, pa.string())


@dataclass(frozen=True)
class Delimited:
    """How one file is laid out."""

    label: str
    key: str  # the input's table in the config
    settings: Input
    names: tuple[str, ...]
    delimiter: str
    quote: str
    skip: int  # the lines before the data: any title, and the header

    @classmethod
    def of(cls, start: str, label: str, key: str, settings: Input, expected: Collection[str]) -> Self:
        """Work out a file's layout from its start. `expected` holds folded names that its header may have."""
        lines = start.split("\n")[:HEADER_WITHIN]
        cells = [re.split(re.escape(settings.delimiter or "::") + "|[\t;,|]", line) for line in lines]
        filled = [[folded(cell) for cell in row if cell.strip(' "')] for row in cells]
        if settings.columns:
            at = next((number for number, row in enumerate(filled) if row), 0)
        else:
            at = max(range(len(lines)), key=lambda n: (len({*filled[n]} & {*expected}), min(len(filled[n]), 2)))
        bare = re.sub(r'"[^"]*"', "", lines[at])
        delimiter = settings.delimiter or next((each for each in DELIMITERS if each in bare), ",")
        quote = settings.quote if settings.quote is not None else '"' * (delimiter != "::")
        if not settings.columns:
            if above := [line for line in lines[:at] if line.strip()]:
                log.warning("%s: skipped the %d lines above its header: %r", label, len(above), above[:3])
            (header,) = csv.reader([lines[at].replace(delimiter, STAND_IN)], delimiter=STAND_IN, skipinitialspace=True)
            return cls(label, key, settings, distinct(header or [""]), delimiter, quote, at + 1)
        is_header = filled[at] == [folded(name) for name in settings.columns]
        if not is_header and len({*filled[at]} & {*expected, *map(folded, settings.columns)}) > 1:
            raise InputError(
                f"{label} starts with a header, {printable(lines[at][:80])}, and {key}.columns names others: "
                f"{', '.join(settings.columns)}.\nRemove `columns`, which is for a file without a header."
            )
        # Names at the end that no row has are absent columns, as the timestamps are in some copies of MovieLens.
        width = max(line.count(delimiter) for line in lines) + 1
        return cls(label, key, settings, distinct(settings.columns[:width]), delimiter, quote, at + is_header)

    def splits(self, start: str) -> bool:
        """Whether the file may be cut at any line end, by its start. `table` refuses it if that proves wrong."""
        body = self._body(start, self.skip)
        return not self.settings.multiline and self._whole_rows(body) == ([], len(body))

    def table(self, text: str, is_first: bool, wanted: Callable[[str], bool], *, check: bool = True) -> pa.Table:
        """Whole lines as rows, each cell text or null. `is_first` says that they start the file."""
        text = self._body(text, self.skip * is_first)
        if check and (fault := self._quote_fault(text)):
            at, cause = fault
            line = f"line {self.skip + 1 + text.count(NEWLINE, 0, at):,}" if is_first else "a line"
            shown = printable(text[at : at + 80].partition("\n")[0].replace(STAND_IN, self.delimiter))
            raise InputError(
                f"{self.label}: {line}, `{shown}`, {cause}.\n"
                f'If quotes are plain text in this file, set {self.key}.quote = "". If its fields hold line breaks, '
                f'set {self.key}.multiline = true. If backslashes mark inner quotes, set {self.key}.escape = "\\\\".'
            )
        if self.quote and f" {self.quote}" in text:  # Arrow sees a quote only at the very start of a field
            text = re.sub(rf"(?<![^{re.escape(self._mark)}\n]){self._quoted()}", lambda m: m[0].lstrip(" "), text)
        return pa.concat_tables(self._parsed(text, len(self.names), wanted), promote_options="default")

    @property
    def _mark(self) -> str:
        return self.delimiter if len(self.delimiter.encode()) == 1 else STAND_IN

    def _body(self, text: str, skip: int) -> str:
        return "".join(text.split("\n", skip)[skip:]).replace(self.delimiter, self._mark) + "\n"

    def _quote_fault(self, text: str) -> tuple[int, str] | None:
        """Where a row starts whose quotes would swallow other rows, and what is wrong with it."""
        long_rows, end = self._whole_rows(text)
        if end < len(text):
            return end, "has a quote that is out of place or never closed"
        # A writer that quotes line breaks does so in fields of every shape. Stray quotes enclose nothing but rows.
        lines = Counter[bool]()
        for row in long_rows:
            widths = [line.count(self._mark) + 1 for line in row.split("\n") if line]
            lines[3 * widths.count(len(self.names)) > 2 * len(widths)] += len(widths)
        if lines[True] > lines[False] and not self.settings.multiline:
            return text.index(long_rows[0]), f"opens a quote around what look like {lines[True]:,} rows"
        return None

    def _quoted(self, without: str = "") -> str:
        """A pattern for a quoted field, with the spaces around it."""
        quote, escape = re.escape(self.quote), re.escape(self.settings.escape or "")
        spaces = " *+" * (self._mark != " ")
        escaped = rf"|{escape}[^{without or STAND_IN}]" * (escape not in ("", quote))
        return f"{spaces}{quote}(?:[^{quote}{escape}{without}]++|{quote}{quote}{escaped})*+{quote}{spaces}"

    def _whole_rows(self, text: str) -> tuple[list[str], int]:
        """The rows that take several lines, and where the rows end whose quotes are all in place."""
        if not (self.quote and self.quote in text):
            return [], len(text)
        quote, split = re.escape(self.quote), re.escape(self._mark)
        fields = (rf"(?:{self._quoted(without)}|(?! *{quote})[^{split}\n]*+)" for without in (r"\n", ""))
        short, long = (rf"{field}(?:{split}{field})*+\n" for field in fields)
        pattern, long_rows, end = re.compile(rf"(?:[^{quote}\n]*+\n|{short})*+({long})?"), list[str](), 0
        while (found := pattern.match(text, end)) and found.end() > end:
            long_rows += filter(None, found.groups())
            end = found.end()
        return long_rows, end

    def _parsed(self, text: str, width: int, wanted: Callable[[str], bool]) -> Iterator[pa.Table]:
        """The rows with `width` fields, then the others. A row may end in empty fields too many, or unnamed too few."""
        others = defaultdict(list)

        def set_aside(row: InvalidRow) -> str:
            others[row.actual_columns].append(row.text)
            return "skip"

        places, data = [str(place) for place in range(width)], text.encode()
        escape = self.settings.escape not in (None, self.quote) and self.settings.escape
        marks = {"delimiter": self._mark, "quote_char": self.quote or False, "escape_char": escape}
        cells = read_csv(
            pa.py_buffer(data),
            ReadOptions(column_names=places, use_threads=False, block_size=len(data) + 1),
            ParseOptions(**marks, newlines_in_values=True, invalid_row_handler=set_aside),
            ConvertOptions(check_utf8=False, column_types=dict.fromkeys(places, pa.string())),
        )
        yield self._named(pa.table([pc.utf8_trim_whitespace(column) for column in cells.columns], places), wanted)
        for count, rows in others.items():
            yield from self._parsed("\n".join(rows) + "\n", count, wanted)

    def _named(self, cells: pa.Table, wanted: Callable[[str], bool]) -> pa.Table:
        """Without the rows that have no cell filled, and with a mark on those that cannot be used."""
        if not pc.all(_any_filled(cells.columns[:1])).as_py():
            cells = cells.filter(_any_filled(cells.columns))
        texts = [
            pc.replace_substring(c, STAND_IN, self.delimiter) if self._mark == STAND_IN else c for c in cells.columns
        ]
        columns = dict(zip(self.names, texts, strict=False))
        named = [name for name in self.names if not UNNAMED.fullmatch(name)]
        if not (named and columns.keys() >= {*named}):
            reason, faulty = MALFORMED, pa.repeat(True, len(cells))
        elif surplus := texts[len(self.names) :]:
            reason, faulty = MALFORMED, _any_filled(surplus)
        else:  # files that were joined end to end
            reason, faulty = HEADER, reduce(pc.and_, (pc.equal(columns[name], name) for name in named[:2]))
        examples = pc.binary_join_element_wise(*texts, self.delimiter) if pc.any(faulty).as_py() else NO_TEXT
        kept = {name: pc.if_else(pc.equal(c, ""), NO_TEXT, c) for name, c in columns.items() if wanted(name)}
        return pa.table({**kept, PROBLEM: mark(faulty, reason, examples)})


def _any_filled(columns: Iterable[pa.ChunkedArray]) -> pa.ChunkedArray:
    return reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
