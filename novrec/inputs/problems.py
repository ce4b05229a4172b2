"""Rows that cannot be used: how they are marked, counted, and refused past a small share."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novrec.config.inputs import Input
from novrec.config.secrets import redacted
from novrec.errors import InputError
from novrec.inputs.limits import MAX_ID_BYTES
from novrec.inputs.names import quoted
from novrec.progress import log
from novrec.text import printable

# The column of a source in which a line that could not be parsed is marked, as "reason SEPARATOR example".
PROBLEM = "novrec_problem"
SEPARATOR = "\x1f"
EXAMPLES, EXAMPLE_CHARACTERS = 3, 80

OUTSIDE_WINDOW = "outside the window"
MALFORMED = "the wrong number of fields"
NOT_JSON = "not a JSON object"
HEADER = "a header among the rows"
NO_USER, NO_ITEM, NO_SEGMENT = "no user id", "no item id", "no segment"
BAD_RATING, BAD_TIME = "a rating that is not a number", "a time that cannot be read"
BAD_RANK = "a rank that is not a number"
REPEATED = "an id that another row has, with other values"

LINE_BREAK = "a quote that does not close on its line"
NOT_UTF8 = "bytes that are not UTF-8"
LONG_ID = f"an id of more than {MAX_ID_BYTES:,} bytes"
INEXACT_ID = "an id that is a fraction, or a float too large to be exact"
UNCLEAR_NUMBER = "a number whose comma may mark decimals or thousands"
UNCLEAR_TIME = "a time that is too early or too late to be in epoch seconds"

# One such row shows that others may have been misread.
FATAL = {
    LINE_BREAK: "A large file is split between tasks at line ends, so a field cannot hold a line break. "
    'Remove them, or use Parquet. If quotes are plain text in this file, set {name}.quote = "".',
    NOT_UTF8: 'Save the file as UTF-8 or, if it is Latin-1, set {name}.encoding = "latin-1".',
    LONG_ID: "Check that the right columns are named as the ids.",
    INEXACT_ID: "Store the ids as text or as integers.",
    UNCLEAR_NUMBER: 'Set {name}.decimal to the decimal mark: "," or ".".',
    UNCLEAR_TIME: 'Set interactions.time_format to "spreadsheet" (days since 1900), "%Y%m%d" or "seconds".',
}
ADVICE = {
    MALFORMED: "Put quotes around fields that hold the separator, and check {name}.delimiter and {name}.columns.",
    NOT_JSON: "Write one JSON object a line.",
    BAD_TIME: 'If the times are right, spell their format in interactions.time_format, such as "%d/%m/%Y %H:%M".',
}
# For each reason, the setting that names the column, and the test that a usable row passes.
FILTERS = {
    NO_USER: ("user", "trim({}) != ''"),
    NO_ITEM: ("item", "trim({}) != ''"),
    BAD_RATING: ("rating", "abs(try_cast({} AS double)) < double('inf')"),
    BAD_TIME: ("time", "{} RLIKE '[0-9]'"),
}
# How Spark and its readers name a failure that lies in the data or the query.
INPUT_FAILURES = ("CAST_", "FAILED_READ_FILE", "CANNOT_READ_FILE", "CANNOT_PARSE", "DIVIDE_BY_ZERO", "INVALID_ARRAY")


def marked(reason: str, example: Column) -> Column:
    return F.concat(F.lit(reason + SEPARATOR), F.substring(F.coalesce(example, F.lit("")), 1, EXAMPLE_CHARACTERS))


def check_rows(
    name: str, rows: int, problems: Mapping[str, int], examples: Mapping[str, Sequence[str]], settings: Input
) -> None:
    """Log an input's unusable rows, and refuse it if they are too many. `rows` counts every row, usable or not."""
    outside = problems.get(OUTSIDE_WINDOW, 0)
    faults = {reason: count for reason, count in sorted(problems.items()) if count and reason != OUTSIDE_WINDOW}
    lines = {reason: _described(reason, count, examples.get(reason, ())) for reason, count in faults.items()}
    label, unusable = label_of(name, settings), sum(faults.values())
    for reason in filter(FATAL.__contains__, faults):
        raise InputError(f"{label}: {lines[reason]}.\n{FATAL[reason].format(name=name)}")
    if unusable and (unusable > settings.max_unusable * (rows - outside) or unusable == rows):
        counts = [f"{label}: {unusable:,} of {rows - outside:,} rows cannot be used."]
        raise InputError(
            "\n".join([*counts, *(f"  {line}" for line in lines.values()), *_advice(name, faults, settings)])
        )
    if rows == 0 and name == "lists.allow":
        raise InputError(f"{label} has no rows, so lists.allow would allow nothing.\nFill it, or remove lists.allow.")
    if rows == 0:
        raise InputError(f"{label} has no rows.\nCheck that whatever writes it has finished, and any {name}.query.")
    if unusable + outside == rows:
        raise InputError(
            f"{label}: {outside:,} rows are outside the window, and no usable row is inside it.\n"
            "Check --as-of, interactions.window_days and interactions.time."
        )
    for line in lines.values():
        log.warning("%s: left out %s", label, line)
    if outside:
        log.info("%s: left out %s rows outside the window", label, f"{outside:,}")


def check_marks(name: str, rows: int, marks: Iterable[str], settings: Input) -> dict[str, Any]:
    """`check_rows` for marks that are on the driver. Returns their `report`."""
    counts: Counter[str] = Counter()
    examples = defaultdict(list)
    for mark in marks:
        reason, _, example = mark.partition(SEPARATOR)
        counts[reason] += 1
        examples[reason].append(example)
    check_rows(name, rows, counts, examples, settings)
    return report(counts, examples)


def report(counts: Mapping[str, int], examples: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """What the manifest says of an input's unusable rows."""
    return {
        reason: {"rows": rows, "examples": sorted(set(examples[reason]))[:EXAMPLES]} for reason, rows in counts.items()
    }


def tallied(frame: DataFrame) -> tuple[int, dict[str, int], dict[str, list[str]]]:
    """The rows of a frame, and the count and examples of each reason in its `problem` column."""
    reason = F.substring_index("problem", SEPARATOR, 1)
    groups = frame.groupBy(reason).agg(F.count("*"), F.min("problem"), F.max("problem")).collect()
    faults = [group for group in groups if group[0]]
    examples = {group[0]: [mark.partition(SEPARATOR)[2] for mark in group[2:]] for group in faults}
    return sum(group[1] for group in groups), {group[0]: group[1] for group in faults}, examples


@contextmanager
def reading(label: str, *, planning: bool = False) -> Iterator[None]:
    """Report a failure that lies in the input as such. While `planning`, before any task runs, they all do."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        causes = [line for line in str(error).splitlines() if line.strip() and not line.startswith(("\t", "An error"))]
        known = [line for line in causes if any(sign in line for sign in INPUT_FAILURES)]
        if not (known or planning):
            raise
        cause = redacted((known or causes)[0].rpartition("Exception: ")[2].partition(" SQLSTATE")[0])
        if "NANOS" in cause:
            cause += '\nSet "spark.sql.legacy.parquet.nanosAsLong" = true in [spark], or write times in microseconds.'
        raise InputError(f"Spark cannot read {label}: {cause}") from None


def label_of(name: str, settings: Input) -> str:
    """What a message calls an input."""
    return f"{name}.query" if settings.query else redacted(settings.path or settings.table)


def _described(reason: str, count: int, examples: Sequence[str]) -> str:
    shown = [f'"{printable(example[:EXAMPLE_CHARACTERS])}"' for example in list(dict.fromkeys(examples))[:EXAMPLES]]
    return f"{count:,} {'row' if count == 1 else 'rows'} with {reason}" + (
        f", such as {', '.join(shown)}" * bool(shown)
    )


def _advice(name: str, faults: Mapping[str, int], settings: Input) -> Iterator[str]:
    yield from (ADVICE[reason].format(name=name) for reason in faults if reason in ADVICE)
    columns = {"item": getattr(settings, "id", None), "user": getattr(settings, "id", None)} | settings.model_dump()
    tests = [
        test.format(quoted(columns[key]))
        for reason, (key, test) in FILTERS.items()
        if reason in faults and columns.get(key)
    ]
    if tests and settings.query:
        yield f"To leave them out, add to {name}.query: WHERE {' AND '.join(tests)}"
    elif tests:
        yield f'To leave them out, set {name}.query = "SELECT * FROM source WHERE {" AND ".join(tests)}"'
    yield f"The share that is let through is {name}.max_unusable, now {settings.max_unusable:g}."
