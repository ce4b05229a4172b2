"""How kernels are compiled: by Numba, without the GIL, and only once for each version of their sources."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from novrec.kernels.cache import cache_folder

_compile = partial(numba.njit, nogil=True, error_model="numpy")


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """The function, compiled at its first call. Where no cache can be written, each process compiles it anew."""
    if (folder := cache_folder()) is None:
        return _compile(**options)(function)
    # Numba reads its setting as a function is decorated. Other libraries' kernels keep their own place.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return _compile(cache=True, **options)(function)
    except RuntimeError:  # the source is inside a zip, as with --py-files, where older Numbas cache nothing
        return _compile(**options)(function)
    finally:
        numba.config.CACHE_DIR = usual


def lean_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that allocates nothing, and so can do without reference counting."""
    return kernel(function, _nrt=False)


def inline_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A lean kernel that is part of another's inner loop, where a call would cost more than the work."""
    return _compile(function, _nrt=False, forceinline=True)
