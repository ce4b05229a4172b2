"""Keeps passwords, keys and tokens out of manifests, reports and logs."""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"

# Spark's own spark.redaction.regex, and the names that cloud stores and drivers use besides.
_NAME = (
    r"secret|passw(?:or)?d|passphrase|pwd|token|credential|authorization|signature|(?<![a-z])(?:sig|sas|pass)(?![a-z])"
)
_SECRET_NAME = re.compile(_NAME + r"|(?:access|account|api|private|encryption)[._-]?key|[._-]key$", re.IGNORECASE)
# Azure writes its container, which is no secret, where other URIs have a login.
_LOGIN = re.compile(r"(?<!abfs)(?<!abfss)(?<!wasb)(?<!wasbs)(://)(?:[^\s/@:]*:[^\s@]*[^\s/]*|[^\s/@]+)@")
_ORACLE_LOGIN = re.compile(r"(jdbc:oracle:\w+:)[^\s@]+@")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+) ?= ?(?=("[^"]*"|'[^']*'|[^\s&;"']+))""")


def redacted(value: Any) -> Any:
    """A copy of a text, or of a JSON-like value, with its secrets hidden."""
    if isinstance(value, str):
        for login in (_LOGIN, _ORACLE_LOGIN):
            value = login.sub(rf"\1{HIDDEN}@", value)
        return _without_assignments(value)
    if isinstance(value, Mapping):
        return {key: HIDDEN if _is_secret(key, entry) else redacted(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(entry) for entry in value]
    return value


def _is_secret(key: Any, value: Any) -> bool:
    # Only Spark's settings have dots; a feature that is named "tokens" is no secret.
    return isinstance(value, str) and "." in str(key) and bool(_SECRET_NAME.search(str(key)))


def _without_assignments(text: str) -> str:
    """Hide the values in `?token=abc&`, `;password=abc;` and `-Dapi.key=abc`."""
    for found in reversed(list(_ASSIGNMENT.finditer(text))):
        if _SECRET_NAME.search(found[1]):
            text = text[: found.start(2)] + HIDDEN + text[found.end(2) :]
    return text
