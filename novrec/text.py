"""Users' text: decoded from a file's bytes, and made safe to print."""

import io
import unicodedata

from charset_normalizer import from_bytes

from novrec.errors import InputError
from novrec.progress import log

# Other Windows code pages cannot be told from these in a short file, so they have to be named.
DETECTED = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def decoded(data: bytes, name: str, encoding: str | None = None, *, advice: str) -> str:
    """The text of a file, without a byte-order mark and with every line ending in a plain line feed."""
    if encoding is None:
        match = from_bytes(data, cp_isolation=DETECTED).best()
        encoding = match.encoding if match else "utf-8"
        if encoding == "cp1252":
            log.warning("%s is not UTF-8, and is read as Windows-1252. Is that wrong? %s", name, advice)
    try:
        return io.StringIO(data.decode(encoding), newline=None).read().removeprefix("\ufeff")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{name}, line {line}: this is not {encoding} text.\n{advice}") from None


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal does not obey them."""
    return "".join(c.encode("unicode_escape").decode() if unicodedata.category(c) == "Cc" else c for c in text)
