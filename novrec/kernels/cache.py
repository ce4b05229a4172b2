"""Where compiled kernels are kept: on disk, outside the package.

Numba's own choice is a `__pycache__` beside each source. pip leaves those behind when it uninstalls, and they then
shadow the next installation. Numba also overlooks a change in a file that a kernel imports. So the cache is a folder
in the user's cache directory, or in `NUMBA_CACHE_DIR`, that is named after the text of every file with a kernel.
"""

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_cache_path

PRECOMPILED = "precompiled"  # an empty file in the cache


@cache
def cache_folder() -> Path | None:
    """Where this version of the kernels is cached, or None if that cannot be written."""
    name = f"{sources_key(files('novrec'))}-{version('numba')}"  # two Numbas would keep overwriting each other's files
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("novrec"), name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


def sources_key(package: Traversable) -> str:
    """A hash of the sources that end up in compiled code: those that import Numba or `jit`."""
    compiled = (text for text in _sources(package) if b"numba" in text or b"kernels.jit" in text)
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:16]


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


@contextmanager
def precompiling() -> Iterator[None]:
    """Run `novrec.precompile` meanwhile, unless it has already filled the cache."""
    if (folder := cache_folder()) is None or (folder / PRECOMPILED).exists():
        yield
        return
    command = [sys.executable, "-m", "novrec.precompile"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def mark_precompiled() -> None:
    if folder := cache_folder():
        (folder / PRECOMPILED).touch()
