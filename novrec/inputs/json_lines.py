"""JSON Lines. Numbers are kept as they were written, as in any text file, so that no id is rounded."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from novrec.inputs.names import distinct, quoted
from novrec.inputs.problems import NOT_JSON, PROBLEM, SEPARATOR, marked

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


@dataclass(frozen=True)
class JsonLines:
    schema: pa.Schema | None = None  # of the first lines; only Spark needs to be told

    def table(self, text: str, label: str, *, whole: bool = True) -> pa.Table:
        array = _parsed(text) if text.lstrip().startswith("[") else None
        lines = [line for line in text.split("\n") if line.strip()]
        pairs = [(entry, entry) for entry in array] if isinstance(array, list) else [(_parsed(x), x) for x in lines]
        records = [
            record if isinstance(record, dict) else {PROBLEM: f"{NOT_JSON}{SEPARATOR}{x}"} for record, x in pairs
        ]
        names = list(dict.fromkeys([*(name for record in records for name in record), PROBLEM]))
        return pa.table([_column([record.get(name) for record in records]) for name in names], list(distinct(names)))

    def frame(self, lines: DataFrame) -> DataFrame:
        line, schema = F.col("value"), from_arrow_schema(self.schema)
        others = [quoted(name) for name in lines.columns if name not in ("value", PROBLEM)]
        parsed = F.from_json(line, schema, {"columnNameOfCorruptRecord": PROBLEM}).alias("novrec_record")
        record = F.col("novrec_record")
        problem = F.coalesce(PROBLEM, F.when(record[PROBLEM].isNotNull(), marked(NOT_JSON, line)))
        fields = [record[name].alias(name) for name in schema.names if name != PROBLEM]
        return lines.where(F.trim(line) != "").select("*", parsed).select(*fields, *others, problem.alias(PROBLEM))


def _parsed(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None


def _column(values: list[Any]) -> pa.Array:
    """Values of one shape keep it. A mix, such as lists among texts, is left as JSON."""
    if len({type(value) for value in values} - {type(None)}) == 1:
        try:
            column = pa.array(values)
            if "null" not in str(column.type) and "struct<>" not in str(column.type):
                return column
        except (pa.ArrowException, UnicodeError):
            pass
    texts = (value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False) for value in values)
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
