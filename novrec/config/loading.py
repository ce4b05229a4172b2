"""From a TOML file and `--set` overrides to a checked config."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from novrec.config.job import Config
from novrec.config.model import KINDS, ModelTable
from novrec.config.secrets import HIDDEN, redacted
from novrec.errors import InputError
from novrec.text import decoded

# In a dotted key, each of these is followed by the name or the number of one of its tables.
NAMED_TABLES, NUMBERED_TABLES = ("sources", "placements", "arms"), ("compare", "export")


def load_config(path: str, overrides: Sequence[str] = ()) -> Config:
    """Read a TOML file, and apply overrides of the form `section.key=value`."""
    try:
        text = decoded(Path(path).expanduser().read_bytes(), path, advice="Save it as UTF-8.")
        tables = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the config {redacted(path)}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}.\n"
            "Write each setting as key = \"text\" or key = 1.5, and a path with backslashes in 'single quotes'."
        ) from None
    for override in overrides:
        _apply(override, tables)
    config = parse_config(tables, path)
    _check_restored(config, path)
    return config


def parse_config(mapping: Mapping[str, Any], name: str = "The config") -> Config:
    try:
        return Config.model_validate(dict(mapping))
    except ValidationError as error:
        faults = dict.fromkeys(_explained(fault) for fault in error.errors())
        raise InputError(f"{name} cannot be used:\n" + "\n".join(f"  {fault}" for fault in faults)) from None


def _check_restored(config: Config, path: str) -> None:
    """`tune` writes a config without what may be secret. A query with such a gap would run, and find the wrong rows."""
    texts = {
        f"{name}.{key}": getattr(each, key)
        for name, each in config.inputs.items()
        for key in ("path", "table", "query")
    }
    texts |= {f"export.{number}.url": each.url for number, each in enumerate(config.export)}
    for key, text in texts.items():
        if text and re.search(r"""(^|['"`?;#]|://)\*\*\*($|['"`@])""", text):
            raise InputError(f"{path}: {key} has {HIDDEN} in place of a text that novrec did not store.\nPut it back.")


def _apply(override: str, tables: dict[str, Any]) -> None:
    dotted, equals, text = override.partition("=")
    *sections, key = dotted.strip().split(".")
    if not (equals and key):
        raise InputError(f"--set {redacted(override)} is not of the form section.key=value.")
    if sections[:1] == ["spark"]:
        # Spark's keys have dots of their own, and the last one in the table wins.
        key = ".".join([*sections[1:], key])
        sections = ["spark"]
    table: Any = tables
    for section in sections:
        if isinstance(table, list) and section.isdecimal() and int(section) < len(table):
            table = table[int(section)]
        elif isinstance(table, dict):
            if isinstance(table.get(section), str):
                table[section] = {"path": table[section]}
            table = table.setdefault(section, {})
        else:
            table = None
    if not isinstance(table, dict):
        raise InputError(f"--set {dotted}: {'.'.join(sections)} is not a table of the config.")
    table.pop(key, None)
    table[key] = _value(text, dotted.strip())


def _value(text: str, key: str) -> Any:
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    # A folder or column that is named 2024 or 2024-01-31 is still a name.
    wants_text = dict(_keys(Config)).get(".".join(_in_general(key.split(".")))) in (str, str | None)
    return text if wants_text and not isinstance(value, str) else value


def _explained(fault: Mapping[str, Any]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"{key} is not a known key. The nearest is {_nearest(fault['loc'])}."
    if fault["type"] == "missing":
        return f"{key}{'.path' if key in ('interactions', 'output') else ''} is missing."
    cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] in ("model_type", "dict_type"):
        cause = f"it should be a table, [{key}]"
    if isinstance(fault["input"], Mapping | list) or key.startswith("spark"):
        return f"{key}: {cause}." if key else f"{cause}."
    return f"{key} is {redacted(repr(fault['input']))}: {cause}."


def _nearest(place: Sequence[str | int]) -> str:
    """A close name in the same table, else the same name in another table, else the least distant."""
    *sections, name = _in_general(place)
    known = [key.split(".") for key, _ in _keys(Config)]
    siblings = [key[-1] for key in known if key[:-1] == sections]
    elsewhere = [".".join(key) for key in known if key[-1] == name]
    close = get_close_matches(name.lower(), siblings, n=1, cutoff=0.6 if elsewhere else 0)
    prefix = "".join(f"{part}." for part in place[:-1])
    return prefix + close[0] if close else next(iter(elsewhere), "in the manual")


def _in_general(place: Sequence[str | int]) -> list[str]:
    """The parts of a key without the name or number that tells one placement, arm or export from another."""
    is_one_of_several = len(place) > 2 and place[0] in NAMED_TABLES + NUMBERED_TABLES
    return [part for part in ([place[0], *place[2:]] if is_one_of_several else place) if isinstance(part, str)]


def _keys(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key under a section, with its type."""
    kinds = [kind.settings for kind in KINDS.values()] if issubclass(section, ModelTable) else []
    for name, field in {name: field for each in (*kinds, section) for name, field in each.model_fields.items()}.items():
        yield prefix + name, field.annotation
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, f"{prefix}{name}.")
