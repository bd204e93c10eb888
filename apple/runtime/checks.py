"""Checks on what users pass in. NumPy alone, so that exported policies can use them too."""

from __future__ import annotations

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    FloatArray = NDArray[np.floating[Any]]
    IntArray = NDArray[np.integer[Any]]
    BoolArray = NDArray[np.bool_]
else:  # The NumPy of a stock Noetic robot has no numpy.typing.
    FloatArray = IntArray = BoolArray = np.ndarray


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause and the fix."""


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return ``value`` as a finite float within ``[low, high]``."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not abs(value) < (1e308 if isinstance(value, int) else math.inf):
        raise InputError(f"{name} must be a finite number, not {value!r:.80}.")
    if not low <= float(value) <= high:
        span = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be {span}, not {float(value):g}.")
    return float(value)


def check_integer(name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    """Return ``value`` as an int within ``[low, high]``; ``1e5`` counts as whole."""
    if not check_number(name, value, low, high).is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """Return ``value`` if it is ``True`` or ``False``."""
    if not isinstance(value, (bool, np.bool_)):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """Return ``value`` if it is one of ``choices``; otherwise suggest the nearest."""
    known = list(choices)
    if not isinstance(value, str) or value not in known:
        raise InputError(f"Unknown {name} {value!r}. {format_suggestion(str(value), known)}")
    return value


def format_suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return a sentence that offers the nearest known word; failing that ``otherwise``, or all."""
    known = list(known)
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.7)
    if close:
        return f"Did you mean {close[0]!r}?"
    return otherwise or f"Choose from: {', '.join(known)}."


def check_array(name: str, value: Any, shape: tuple[int | None, ...]) -> FloatArray:
    """Return ``value`` as a finite float64 array of ``shape``, in which ``None`` is any length."""
    expected_shape = str(shape).replace("None", "n")
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers of shape {expected_shape}.") from None
    if array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape)):
        raise InputError(f"{name} must have shape {expected_shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds NaN or infinity.")
    return array
