"""Spark SQL over an input's own rows and the named sources."""

import re
import uuid
from collections import Counter
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from novrec.errors import InputError
from novrec.inputs.names import folded
from novrec.inputs.numbers import UNCLEAR, number
from novrec.inputs.problems import PROBLEM
from novrec.inputs.source import Source
from novrec.progress import log
from novrec.text import quoted

_NAME = r"(?:\w+\.)?(`[^`]+`|\w+)"
_OPERATOR = r"(?:[<>]=?|[-+*/%])"
_EQUALS = r"(?:!?=+|<=?>|when|(?:not\s+)?(?:between|in\s*\())"
_FUNCTIONS = r"abs|avg|ceil|floor|greatest|least|ln|log\w*|max|mean|median|min|percentile\w*|pow\w*|round|sqrt|sum"
# The stretches of a query in which it takes a column for a number.
NUMERIC_USES = [
    rf"{_NAME}(?=(?:\s*,\s*[-\d.]+)?[\s)]*(?:{_OPERATOR}\s*[-\w(.`]|{_EQUALS}\s*[-.\d]))",
    rf"(?:{_OPERATOR}|\d\s*{_EQUALS}|\bbetween\b)[\s(]*{_NAME}",
    rf"\b(?:(?:{_FUNCTIONS})\(|(?:max|min)_by\([^,]*,|(?:order|sort)\s+by\b)([^()]*)",
    rf"\bcast\(\s*{_NAME}\s+as\s+(?:double|float|int|bigint)",
]
# What is counted among the values of such a column.
SHAPES = {
    "value": "",
    "number": r"^[-+]?[\d.,]*\d([eE][-+]?\d+)?$",
    "fraction": r"^[-+]?\d*[.,][\d.,]*\d([eE][-+]?\d+)?$",
    "too long for a double": r"^[1-9](\d[.,]?){17,}$",
    "unclear": UNCLEAR,
}


def words_of(query: str | None) -> set[str]:
    """Whatever may be the name of a source or a column, in lower case."""
    return {(inside or bare).lower() for inside, bare in re.findall(r"`([^`]+)`|'[^']*'|(\w+)", query or "")}


def queried(
    label: str, query: str, views: Mapping[str, tuple[Source, str | None]], texts: Collection[str], spark: SparkSession
) -> Source:
    """Run a query. `views` has each source by name, with its decimal mark. The `texts` columns, folded, stay text.

    The names hold for this query alone, so a view of the caller's that has the same name is left as it is.
    """
    code = re.sub(r"(`[^`]*`)|'[^']*'|--.*", lambda found: found[1] or "''", query.lower())
    named, stretches = {*map(folded, words_of(query))}, (each for use in NUMERIC_USES for each in re.findall(use, code))
    aliases = [(folded(name), folded(alias)) for name, alias in re.findall(rf"{_NAME}\s+as\s+{_NAME}", code)]
    numeric = {*map(folded, words_of(" ".join(stretches)))} - {*texts}
    numeric |= {name for name, alias in aliases if alias in numeric}
    numeric -= {*texts, *(name for name, alias in aliases if alias in texts)}
    hidden, unparsed = {name: f"novrec_{uuid.uuid4().hex}" for name in views}, []
    try:
        for name, (source, decimal) in views.items():
            used = [column for column in source.columns if "*" in code or folded(column) in named] or source.columns
            frame = source.frame({column: column for column in used})
            frame, is_whole = _typed(source, frame, numeric, decimal)
            # The query never sees the lines that could not be parsed, and they still have to be counted.
            if PROBLEM in frame.columns:
                unparsed += [] if is_whole else [source.frame({}).dropna()]
                frame = frame.where(F.col(PROBLEM).isNull()).drop(PROBLEM)
            frame.createTempView(hidden[name])
        tables = ", ".join(f"{quoted(name)} AS (SELECT * FROM {view})" for name, view in hidden.items())
        rows = spark.sql(f"{'WITH ' * bool(tables)}{tables} SELECT * FROM ({query.strip().rstrip(';')}\n)")
    finally:
        for view in hidden.values():
            # `catalog.dropTempView` would also drop the caller's cache of the table behind the view.
            spark._jsparkSession.sessionState().catalog().dropTempView(view)
    for marks in unparsed:
        rows = rows.unionByName(marks, allowMissingColumns=True)
    return Source.of(label, rows)


def _typed(source: Source, frame: DataFrame, numeric: Collection[str], decimal: str | None) -> tuple[DataFrame, bool]:
    """Those of the numeric text columns that hold fractions, as doubles, and whether every line is known to be parsed.

    Spark would compare such text with 4 as an integer, and fail or cut it. Every row has a say.
    """
    texts = [] if source.start is None else source.start.column_names
    if not (source.summaries and (names := [name for name in texts if folded(name) in numeric])):
        return frame, False
    counts = sum(source.summaries(names, _shapes), Counter[tuple[str, str]]())
    for name in names:
        others = counts[name, "value"] - counts[name, "number"]
        if not counts[name, "fraction"] or counts[name, "too long for a double"] or others >= counts[name, "number"]:
            continue
        if counts[name, "unclear"] and not decimal:
            raise InputError(
                f'{source.label} (column "{name}"): the comma in 1,234 may mark decimals or thousands.\n'
                'Set `decimal` to the decimal mark: "," or ".".'
            )
        if others:
            log.warning('%s: the query may see %d values of "%s" as null, as no numbers', source.label, others, name)
        frame = frame.withColumn(name, number(F.col(quoted(name)), decimal))
    return frame, not counts[PROBLEM, "value"]


def _shapes(table: pa.Table) -> Counter[tuple[str, str]]:
    """How many values of each column have each of the shapes."""
    found = Counter[tuple[str, str]]()
    for name in table.column_names:
        values, counts = pc.value_counts(table[name]).flatten()
        for shape, pattern in SHAPES.items():
            found[name, shape] = pc.sum(counts.filter(pc.match_substring_regex(values, pattern)), min_count=0).as_py()
    return found
