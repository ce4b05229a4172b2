"""Users' text: decoded from a file's bytes, and made safe to print."""

import io
import unicodedata

from bs4.dammit import UnicodeDammit

from novrec.errors import InputError
from novrec.progress import log

# For a file with no byte-order mark. A statistical guess among more code pages misreads short files, even in UTF-8.
USUAL_ENCODINGS = ["utf-8", "windows-1252"]


def encoding_of(data: bytes, name: str, advice: str) -> str:
    """The encoding that a byte-order mark names, or else the first of the usual ones that fits."""
    encoding = UnicodeDammit(data, user_encodings=USUAL_ENCODINGS).original_encoding or "utf-8"
    if not encoding.startswith("utf"):
        log.warning("%s is not UTF-8, and is read as %s. Is that wrong? %s", name, encoding, advice)
    return encoding


def decoded(data: bytes, name: str, encoding: str | None = None, *, advice: str) -> str:
    """The text of a file, without byte-order marks and with a plain line feed for every line end."""
    encoding = encoding or encoding_of(data, name, advice)
    try:
        return io.StringIO(data.decode(encoding), newline=None).read().replace("\ufeff", "")
    except UnicodeDecodeError as error:
        near = printable(data[max(0, error.start - 30) : error.end].decode("ascii", "backslashreplace"))
        raise InputError(f'{name} is not {encoding} text, at "{near}".\n{advice}') from None


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal does not obey them."""
    return "".join(c.encode("unicode_escape").decode() if unicodedata.category(c) == "Cc" else c for c in text)


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def quoted(name: str) -> str:
    """A name as Spark SQL needs it, or a dot in it would mean a field."""
    return "`" + name.replace("`", "``") + "`"
