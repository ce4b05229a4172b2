"""JSON Lines, or one JSON array. Numbers keep their text, which Spark's and Arrow's readers would round."""

import json
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import pyarrow as pa

from novrec.inputs.names import distinct
from novrec.inputs.problems import NOT_JSON, PROBLEM, SEPARATOR

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def json_table(text: str, is_first: bool, wanted: Callable[[str], bool], *, check: bool = True) -> pa.Table:
    """A row for each object, and a column for each wanted key. Any other value, or a broken line, is marked."""
    is_array, lines = is_first and text.lstrip().startswith("["), list(filter(str.strip, text.split("\n")))
    # One call for all the lines is twice as fast. Only if some are broken do they need one each.
    values = _parsed(text if is_array else f"[{','.join(lines)}]")
    if not isinstance(values, list) or not (is_array or len(values) == len(lines)):
        values = [_parsed(line) for line in lines]
    records = [value if type(value) is dict else {PROBLEM: f"{NOT_JSON}{SEPARATOR}{value}"[:200]} for value in values]
    names = [name for name in dict.fromkeys(chain.from_iterable(records)) if name != PROBLEM and wanted(name)]
    columns = [_column([record.get(name) for record in records]) for name in [*names, PROBLEM]]
    return pa.table(columns, [*distinct(names), PROBLEM])


def as_text(values: Iterable[Any]) -> pa.Array:
    """Texts as they are, and other values as JSON."""
    texts = (value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False) for value in values)
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def _parsed(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return text


def _column(values: list[Any]) -> pa.Array:
    """Values of one shape keep it. A mix, such as lists among texts, is left as JSON."""
    try:
        return pa.array(values)
    except (pa.ArrowException, UnicodeError):
        return as_text(values)
