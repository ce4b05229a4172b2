"""Column names, matched as a person would match them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from novrec.errors import InputError
from novrec.text import printable

NAMES_SHOWN = 30
# What this package, Spark, pandas and R call a column that has no name, such as a saved index.
UNNAMED = re.compile(r"_c\d+|Unnamed: [\d.]+|__index_level_\d+__|\.\.\.\d+")


def folded(name: str) -> str:
    """What `userId`, `user_id` and ` User ID ` have in common."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())) or name


def matches(name: str, columns: Sequence[str]) -> list[str]:
    return [name] if name in columns else [column for column in columns if folded(column) == folded(name)]


def column_named(names: Sequence[str], columns: Sequence[str], label: str, key: str) -> str:
    """The column that answers to the first of the names that any answers to. `key` is the setting that names it."""
    found = next(filter(None, (matches(name, columns) for name in names)), [])
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f'{label} has more than one column "{names[0]}": {printable(", ".join(found))}.\nSet {key} to one of them.'
        )
    shown = printable(", ".join(column[:60] for column in columns[:NAMES_SHOWN]))
    raise InputError(
        f'{label} has no column "{names[0]}" (it has: {shown}).\nSet {key} to one of them. '
        "If those are not the names of columns, set `columns` for a file without a header, or `delimiter`."
    )


def distinct(header: Sequence[str]) -> tuple[str, ...]:
    """A header in which every column has a name of its own. Twins stay too alike for either to be taken unasked."""
    names = [name.strip() or f"_c{place}" for place, name in enumerate(header)]
    counts = Counter(name.lower() for name in names)
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        if counts[name.lower()] > 1:
            seen[name.lower()] += 1
            names[place] += "_" * seen[name.lower()]
    return tuple(names)


def spelled_as(names: Sequence[str], first: Sequence[str]) -> list[str]:
    """The columns of one part of a folder, with the spellings of the first part."""
    known = [name for name in first if name not in names]
    return [name if name in first else next(iter(matches(name, known)), name) for name in names]
