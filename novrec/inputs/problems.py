"""Rows that cannot be used: how they are marked, counted, and refused past a small share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from novrec.config.inputs import Input
from novrec.config.lists import is_deny
from novrec.config.secrets import redacted
from novrec.errors import InputError
from novrec.progress import log
from novrec.text import printable

# The column of a source in which a line that could not be parsed is marked, as "reason SEPARATOR example".
PROBLEM = "novrec_problem"
SEPARATOR = "\x1f"
EXAMPLES, EXAMPLE_CHARACTERS = 3, 80


OUTSIDE_WINDOW = "outside the window"
HEADER = "a header among the rows"
MALFORMED = "the wrong number of fields"
NOT_JSON = "not a JSON object"
REPEATED = "an id that another row has, with other values"
# In these, {} is what the column at fault holds, as `reason_of` fills it in.
MISSING = "no {}"
NOT_A_NUMBER = "a {} that is not a number"
UNREADABLE = "a {} that cannot be read"
INEXACT = "a rounded or fractional {}"
UNCLEAR_NUMBER = "a {} whose comma or point may mark decimals or thousands"
UNCLEAR_TIME = "a {} that is too early or too late to be in epoch seconds"
COLUMN_FAULTS = (MISSING, NOT_A_NUMBER, UNREADABLE, INEXACT, UNCLEAR_NUMBER, UNCLEAR_TIME)

# One such row shows that others may have been misread.
FATAL = {
    INEXACT: "Store the ids as text or as integers.",
    UNCLEAR_NUMBER: 'Set {name}.decimal to the decimal mark: "," or ".".',
    UNCLEAR_TIME: 'Set interactions.time_format to "spreadsheet" (days since 1900), "%Y%m%d" or "seconds".',
}
ADVICE = {
    MALFORMED: "Put quotes around fields that hold the separator, and check {name}.delimiter and {name}.columns.",
    NOT_JSON: "Write one JSON object a line.",
    UNREADABLE: 'If the times are right, spell their format in interactions.time_format, such as "%d/%m/%Y %H:%M".',
}
# SQL's class 22 is that of data exceptions. The rest is how Spark 4 and 3.5 say that a file cannot be read.
INPUT_FAILURE = re.compile(
    r"SQLSTATE: 22|\[(CAST_|DIVIDE_BY|INVALID_(ARRAY|INDEX)|FAILED_READ_FILE|CANNOT_READ_FILE)"
    r"|error while reading file|Unexpected end of input stream|ZipException"
)


def reason_of(fault: str, role: str) -> str:
    """A fault of one column, such as "no user id"."""
    return fault.format(role.replace("_", " "))


def mark(faulty: pa.Array, reason: str, examples: pa.Array) -> pa.Array:
    """The mark of each faulty row, and null for the others."""
    return pc.if_else(faulty, pc.binary_join_element_wise(reason, examples, SEPARATOR), None)


@dataclass(frozen=True)
class Tally:
    """How many rows there are, and of those that cannot be used, the count and the first examples of each reason."""

    rows: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)

    @staticmethod
    def of(marks: pa.Array | pa.ChunkedArray) -> Tally:
        """From a column that is null for a usable row."""
        pieces = pc.split_pattern(marks.drop_null(), SEPARATOR, max_splits=1)
        reasons, tally = pc.list_element(pieces, 0), Tally(len(marks))
        for reason in pc.unique(reasons).to_pylist():
            own = pieces.filter(pc.equal(reasons, reason))
            shown = pc.unique(pc.utf8_slice_codeunits(pc.list_flatten(pc.list_slice(own, 1)), 0, EXAMPLE_CHARACTERS))
            tally.problems[reason], tally.examples[reason] = len(own), shown.sort()[:EXAMPLES].to_pylist()
        return tally

    def plus(self, other: Tally) -> Tally:
        problems = self.problems + other.problems
        examples = {
            reason: sorted({*self.examples.get(reason, ()), *other.examples.get(reason, ())})[:EXAMPLES]
            for reason in problems
        }
        return Tally(self.rows + other.rows, problems, examples)

    @property
    def usable(self) -> int:
        return self.rows - self.problems.total()

    @property
    def report(self) -> dict[str, Any]:
        """The rows that were left out, by reason, for the manifest."""
        return {
            reason: {"rows": rows, "examples": self.examples[reason]} for reason, rows in sorted(self.problems.items())
        }


@dataclass(frozen=True)
class Origin:
    """Which input some rows came from, for messages about them. `columns` has the input's own name for each role."""

    name: str
    label: str
    settings: Input
    columns: Mapping[str, str]

    def place(self, role: str) -> str:
        return f'{self.label} (column "{printable(self.columns[role])}")'

    def check(self, tally: Tally) -> None:
        """Refuse the input if too many of its rows are unusable. Else log them."""
        name, label, outside = self.name, self.label, tally.problems[OUTSIDE_WINDOW]
        known = {reason_of(fault, role): (fault, role) for fault in COLUMN_FAULTS for role in self.columns}
        faults = {reason: known.get(reason, (reason, "")) for reason in tally.report if reason != OUTSIDE_WINDOW}
        lines = [self._described(reason, role, tally) for reason, (_, role) in faults.items()]
        for line, (fault, _) in zip(lines, faults.values(), strict=True):
            if fault in FATAL:
                raise InputError(f"{label}: {line}.\n{FATAL[fault].format(name=name)}")
        rows, unusable, share = tally.rows - outside, tally.problems.total() - outside, self.settings.max_unusable
        if is_deny(name) and "max_unusable" not in self.settings.model_fields_set:
            share = share if faults.keys() <= {HEADER, "no item id"} else 0  # a lost row's item would be listed
        if unusable > share * rows or unusable == tally.rows > 0:
            advice = [ADVICE[fault].format(name=name) for fault, _ in faults.values() if fault in ADVICE]
            if unusable < rows:
                enough = min(1, unusable * 100 // rows / 100 + 0.01)
                advice.append(f"To leave them out, set {name}.max_unusable = {enough:g}. It is now {share:g}.")
            found = "\n  ".join([f"{label}: {unusable:,} of {rows:,} rows cannot be used.", *lines])
            raise InputError("\n".join([found, *(advice or ["Check that the right columns are named."])]))
        if tally.rows == 0 and name.endswith(".allow"):
            raise InputError(f"{label} has no rows, so {name} would allow nothing.\nFill it, or remove {name}.")
        if tally.rows == 0 and not is_deny(name):
            raise InputError(f"{label} has no rows.\nCheck that whatever writes it has finished, and any {name}.query.")
        if outside and not tally.usable:
            raise InputError(
                f"{label}: {outside:,} rows are outside the window, and no usable row is inside it.\n"
                "Check --as-of, interactions.window_days and interactions.time."
            )
        for line in lines:
            log.warning("%s: left out %s", label, line)
        if outside:
            log.info("%s: left out %s rows outside the window", label, f"{outside:,}")

    def _described(self, reason: str, role: str, tally: Tally) -> str:
        rows, column = tally.problems[reason], self.columns.get(role)
        shown = ", ".join(f'"{printable(example)}"' for example in tally.examples[reason] if example)
        where = f' in column "{printable(column)}"' if column else ""
        return f"{rows:,} {'row' if rows == 1 else 'rows'} with {reason}{where}" + f", such as {shown}" * bool(shown)


@contextmanager
def reading(label: str, *, planning: bool = False) -> Iterator[None]:
    """Report a failure that lies in the input as such. While `planning`, before any task runs, they all do."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if refusal := re.search(r"novrec\.errors\.InputError: (.*\n.*)", str(error)):  # from a parser, in a task
            raise InputError(refusal[1]) from None
        causes = [line for line in str(error).splitlines() if line.strip() and not line.startswith(("\t", "An error"))]
        known = list(filter(INPUT_FAILURE.search, causes))
        if not (known or planning):
            raise
        cause = redacted((known or causes)[0].rpartition("Exception: ")[2].partition(" SQLSTATE")[0])
        if re.search("find (the )?data source", cause):
            cause += '\nAdd its reader to "spark.jars.packages" in [spark], or export the rows to a folder of Parquet.'
        raise InputError(f"Spark cannot read {label}: {cause}") from None
