"""How kernels are compiled: Numba, without the GIL, and cached on disk wherever that can be."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

_compile = partial(numba.njit, nogil=True, error_model="numpy")


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    try:
        return _compile(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the home is writable, so each worker compiles
        return _compile(**options)(function)


def lean_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that allocates nothing, and so can do without reference counting."""
    return kernel(function, _nrt=False)


def inline_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A lean kernel that is part of another's inner loop, where a call would cost more than the work."""
    return _compile(function, _nrt=False, forceinline=True)
