"""Decorators that compile kernels with Numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from apple.kernels.cache import KernelCache

type Record = Any
"""One element of a NumPy structured array. Kernels read and write its fields in place."""
type Array = np.ndarray

as_unsigned_index: Any = np.uintp
"""Marks an index as non-negative, so that hot loops omit the negative-index check."""

# Kernels never allocate, so they run without reference counts (_nrt).
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
INNER_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}


def entry_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that Python calls, and cache it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that only other kernels can call."""
    # Without an explicit value, forceinline is inherited from the caller.
    return numba.njit(forceinline=False, **INNER_OPTIONS)(function)


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a small kernel into each of its callers."""
    return numba.njit(forceinline=True, **INNER_OPTIONS)(function)
