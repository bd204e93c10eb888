"""The records and aligned arrays that kernels operate on. Kernels themselves never allocate."""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from apple.kernels.jit import Array, Record

_FIELD_TYPES = {float: "f8", int: "i8", bool: "i8"}


def create_record_type(
    floats: str = "", ints: str = "", settings_classes: Iterable[type] = (), **nested: Any
) -> np.dtype:
    """Return a structured dtype.

    Args:
        floats: Names of float64 fields, separated by spaces.
        ints: Names of int64 fields, which also hold flags.
        settings_classes: attrs classes whose scalar fields are added.
        nested: Fields that are records themselves.
    """
    fields: list[Any] = [(name, "f8") for name in floats.split()]
    fields += [(name, "i8") for name in ints.split()]
    fields += [
        (field.name, _FIELD_TYPES[field.type])
        for settings_class in settings_classes
        for field in attrs.fields(settings_class)
        if field.type in _FIELD_TYPES
    ]
    return np.dtype(fields + list(nested.items()), align=True)


def create_record(dtype: np.dtype, *settings: Any, **values: Any) -> Record:
    """Return a record with the matching fields of attrs objects, ``values``, and otherwise 0."""
    record = np.zeros(1, dtype)[0]
    for source in settings:
        for name, value in attrs.asdict(source, recurse=False).items():
            if name in record.dtype.names:
                record[name] = value
    for name, value in values.items():
        record[name] = value
    return record


def allocate_aligned(shape: int | tuple[int, ...], dtype: Any, fill_value: float = 0) -> Array:
    """Return an array that starts on a cache line, so that aligned vectors never straddle two."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    storage = np.zeros(byte_count + 128, np.uint8)
    offset = -storage.ctypes.data % 64
    array = storage[offset : offset + byte_count].view(dtype).reshape(shape)
    if fill_value:
        array[...] = fill_value
    return array


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of ``multiple`` that is at least ``value``."""
    return -(-value // multiple) * multiple
