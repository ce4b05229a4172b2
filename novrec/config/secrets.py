"""Keeps passwords, keys and tokens out of what a run stores, prints and raises.

No pattern finds every secret, so a config is stored with only what is known to be safe. Whatever that leaves out is
then masked in messages too, where Spark or a store may have repeated it.
"""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from novrec.config.publishing import ExportSettings
from novrec.errors import NovrecError

HIDDEN = "***"

# The keys whose text is the name of a column or a choice. The text of any other key is hidden, wholly or in part.
SAFE_KEYS = {
    *("format", "delimiter", "quote", "escape", "encoding", "separator", "time_format", "columns"),
    *("user", "item", "id", "rating", "time", "event", "goal", "count", "basket", "genres", "title", "segments", "by"),
    "password_env",
    *("name", "baseline", "kind", "kinds", "ensemble", "boost"),
}
# Spark's settings that size a job or name a class.
_SAFE_SPARK_KEY = re.compile(
    r"spark\.(master|app\.name|log\.level|submit\.deployMode|jars\.packages|python\.daemon\.module|serializer"
    r"|(driver|executor)\.(memory|memoryOverhead|cores|instances|maxResultSize|host)|cores\.max|default\.parallelism"
    r"|buffer\.size|local\.dir|sql\.(shuffle\.partitions|session\.timeZone|extensions|catalogImplementation"
    r"|catalog\.\w+(\.type)?|files\.maxPartitionBytes|execution\.arrow\.maxRecordsPerBatch|codegen\.hugeMethodLimit))"
)
_TABLE_NAME = re.compile(r"[\w .`-]+")

# Azure writes its container, which is no secret, where other URIs have a login.
_LOGIN = re.compile(
    r"(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)(?<=://)(?:[^\s/@:]*:[^\s@]*[^\s/]*|[^\s/@]+)(?=@)"
)
_AFTER_ADDRESS = re.compile(r"(?<=[?;#]).*", re.DOTALL)
_URI = re.compile(r"(?i)(?!file:)[a-z][\w+.-]+:")
_URI_IN_TEXT = re.compile(r"(?i)\b(?:jdbc:|[a-z][\w+.-]+://)\S*[^\s.,:)]")
_ORACLE_LOGIN = re.compile(r"(?<=jdbc:oracle:).*(?=@)")
# SQL's texts, comments and quoted names, and all that follows a quote that is never closed.
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|--[^\n]*|/\*.*\*/|['"`].*""", re.DOTALL)
_SAFE_QUOTED = re.compile(r"""(['"])(\{date\}|\d{4}-\d\d-\d\d|.?)\1|`[\w .-]*`""")
# For texts that no config accounts for, such as what a JVM says of its own settings.
_ASSIGNED_SECRET = re.compile(
    r"""(?i)((?:secret|passw(?:or)?d|pwd|token|credential|[._-]key)[\w.-]* ?= ?)(?:"[^"]*"|'[^']*'|[^\s&;"']+)"""
)
_PIECE = re.compile(r"""[^\s"'`{}=&;:,]{6,}""")

_hidden_texts: ContextVar[frozenset[str]] = ContextVar("hidden_texts", default=frozenset())


def storable(settings: BaseModel, **dump_options: Any) -> dict[str, Any]:
    """The settings as JSON-like values, with `HIDDEN` in place of every text that is not known to be safe."""
    return _stored("", settings, settings.model_dump(mode="json", **dump_options), set())


def safe_path(path: str) -> str:
    """A local path as it is. Of a URI, only the scheme, the host and the path."""
    return _safe_path(path, set())


def is_safe_spark_setting(key: str, value: str) -> bool:
    return value in ("true", "false") or bool(_SAFE_SPARK_KEY.fullmatch(key) and safe_path(value) == value)


def redacted(message: object) -> str:
    """A message without the texts that `hiding` was given, and without the logins and parameters of URIs."""
    text = str(message)
    for secret in sorted(_hidden_texts.get(), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
    text = _URI_IN_TEXT.sub(lambda uri: safe_path(uri[0]), text)
    return _ASSIGNED_SECRET.sub(rf"\1{HIDDEN}", text)


@contextmanager
def hiding(settings: BaseModel) -> Iterator[None]:
    """While this lasts, `redacted` masks what `storable` leaves out. No exception that leaves it holds any of that."""
    hidden: set[str] = set()
    _stored("", settings, settings.model_dump(mode="json"), hidden)
    # A library may repeat one part of a value, such as the password in a JSON object. Plain words are left to read.
    pieces = {piece for text in hidden for piece in _PIECE.findall(text) if not piece.isalpha()}
    token = _hidden_texts.set(_hidden_texts.get() | pieces | {text for text in hidden if len(text) >= 4})
    try:
        yield
    except Exception as error:
        if all(redacted(message) == message for message in _messages(error)):
            raise
        if isinstance(error, NovrecError):
            raise type(error)(redacted(str(error))) from None
        raise NovrecError(redacted("".join(traceback.format_exception(error)))) from None
    finally:
        _hidden_texts.reset(token)


def _messages(error: BaseException | None) -> Iterator[str]:
    """What a traceback would show of the error, and of those that led to it."""
    while error is not None:
        yield str(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _stored(key: str, value: Any, dumped: Any, hidden: set[str]) -> Any:
    """`dumped` is `value` as JSON. The texts that are left out are added to `hidden`."""
    if isinstance(value, ExportSettings) and value.password:
        hidden.add(value.password)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {
            name: entry
            if name in fields and not _takes_any_text(fields[name].annotation)
            else _stored(name, getattr(value, name), entry, hidden)
            for name, entry in dumped.items()
        }
    if isinstance(dumped, list):
        return [_stored(key, *pair, hidden) for pair in zip(value, dumped, strict=True)]
    if isinstance(dumped, dict):
        inner = {name: name if key == "spark" else key for name in dumped}
        return {name: _stored(inner[name], value[name], entry, hidden) for name, entry in dumped.items()}
    return _shown(key, dumped, hidden) if isinstance(dumped, str) else dumped


def _takes_any_text(annotation: Any) -> bool:
    """False for numbers, dates and fixed choices, which can hold no secret."""
    if get_origin(annotation) is Literal:
        return False
    if arguments := get_args(annotation):
        return any(map(_takes_any_text, arguments[-1:] if get_origin(annotation) is dict else arguments))
    return annotation is Any or (isinstance(annotation, type) and issubclass(annotation, str | BaseModel))


def _shown(key: str, text: str, hidden: set[str]) -> str:
    if key == "path":
        return _safe_path(text, hidden)
    if key == "url":  # it has no password, and its user's name is often a word that messages need, such as "shop"
        return safe_path(text)
    if key == "query":
        return _QUOTED.sub(lambda quoted: _safe_quoted(quoted[0], hidden), text)
    if key == "table" and _TABLE_NAME.fullmatch(text):
        return text
    if key in SAFE_KEYS or (key.startswith("spark.") and is_safe_spark_setting(key, text)):
        return text
    return _hide(text, hidden)


def _safe_path(path: str, hidden: set[str]) -> str:
    if _URI.match(path):
        for part in (_LOGIN, _ORACLE_LOGIN, _AFTER_ADDRESS):
            path = part.sub(lambda found: _hide(found[0], hidden), path, count=1)
    return path


def _safe_quoted(quoted: str, hidden: set[str]) -> str:
    if _SAFE_QUOTED.fullmatch(quoted):
        return quoted
    if quoted[0] in "-/":
        return f"/* {_hide(quoted, hidden)} */"
    # 'purchase' is hidden with its quotes, so that a message can still use the word.
    inside = quoted[1:].removesuffix(quoted[0])
    _hide(quoted if inside.isalpha() and len(inside) < 12 else inside, hidden)
    return f"{quoted[0]}{HIDDEN}{quoted[0]}"


def _hide(text: str, hidden: set[str]) -> str:
    hidden.add(text)
    return HIDDEN
