"""Kernel interfaces, whose implementation is selected at compile time by a buffer type."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from apple.kernels.jit import INNER_OPTIONS


def implement[F: Callable[..., Any]](interface: Any, buffer_type: type) -> Callable[[F], F]:
    """Return a decorator that makes a function the kernel for ``interface(buffers, ...)``.

    It is selected wherever ``buffers`` is a ``buffer_type``, a ``NamedTuple``, so only the selected
    implementation is compiled. Numba's disk cache identifies the type by its name and fields: give
    each implementation a class name of its own.
    """

    def register(function: F) -> F:
        def select_implementation(buffers: Any, *arguments: Any) -> F | None:
            return function if buffers.instance_class is buffer_type else None

        options = {**INNER_OPTIONS, "forceinline": True}
        overload(interface, jit_options=options, strict=False)(select_implementation)
        return function

    return register
