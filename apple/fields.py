"""attrs fields that convert and validate their value. Errors name the class and the field."""

import math
from collections.abc import Callable
from typing import Any, get_protocol_members, is_protocol

import attrs

from apple.runtime.checks import (
    InputError,
    check_array,
    check_choice,
    check_flag,
    check_integer,
    check_number,
)


def define_field(
    check: Callable[[str, Any], Any], default: Any = attrs.NOTHING, **metadata: Any
) -> Any:
    """Return a field whose value passes through ``check(name, value)``."""

    def convert(value: Any, instance: Any, field: Any) -> Any:
        return check(f"{type(instance).__name__}.{field.name}", value)

    converter = attrs.Converter(convert, takes_self=True, takes_field=True)
    return attrs.field(default=default, converter=converter, metadata=metadata)


def define_number(default: Any = attrs.NOTHING, low: float = 0.0, high: float = math.inf) -> Any:
    """Return a field for a finite float within ``[low, high]``."""
    return define_field(lambda name, x: check_number(name, x, low, high), default)


def define_integer(default: Any = attrs.NOTHING, low: int = 0, high: float = math.inf) -> Any:
    """Return a field for an integer within ``[low, high]``."""
    return define_field(lambda name, x: check_integer(name, x, low, high), default)


def define_flag(default: bool) -> Any:
    """Return a field for ``True`` or ``False``."""
    return define_field(check_flag, default)


def define_choice(default: str, *other_choices: str) -> Any:
    """Return a field for one of the strings ``default`` and ``other_choices``."""
    return define_field(lambda name, x: check_choice(name, x, (default, *other_choices)), default)


def define_array(*shape: int | None, default: Any = attrs.NOTHING) -> Any:
    """Return a field for a read-only, finite float array."""
    return define_field(lambda name, x: copy_read_only(check_array(name, x, shape)), default)


def copy_read_only(values: Any) -> Any:
    """Return a read-only copy of an array. A read-only array that owns its data is not copied."""
    if values.flags.writeable or values.base is not None:
        values = values.copy()
        values.flags.writeable = False
    return values


def define_rows(column_count: int, default: Any = attrs.NOTHING) -> Any:
    """Return a field for a small table of numbers, stored as hashable tuples."""

    def check(name: str, value: Any) -> Any:
        if isinstance(value, tuple | list) and not value:
            return ()
        return tuple(map(tuple, check_array(name, value, (None, column_count)).tolist()))

    return define_field(check, default)


def define_instance(expected_type: type, factory: Callable[[], Any] | None = None) -> Any:
    """Return a field for an instance of ``expected_type``, which is also the default factory."""
    return define_field(
        lambda name, x: check_instance(name, x, expected_type),
        attrs.Factory(factory or expected_type),
    )


def check_instance(name: str, value: Any, expected_type: Any, type_name: str = "") -> Any:
    """Return ``value`` if it is an instance of the class or protocol ``expected_type``.

    Error messages call that type ``type_name``, by default its own name.
    """
    requirement = f"{name} must be a {type_name or expected_type.__name__} object"
    if isinstance(value, type):
        raise InputError(
            f"{requirement}, not the class {value.__name__}. Instantiate it with brackets: "
            f"{value.__name__}() in Python, @{value.__name__}() in gin."
        )
    if not isinstance(value, expected_type):
        members = get_protocol_members(expected_type) if is_protocol(expected_type) else ()
        missing = ", ".join(member for member in sorted(members) if not hasattr(value, member))
        cause = f" It lacks these members: {missing}." if missing else ""
        raise InputError(f"{requirement}, not {value!r}.{cause}")
    return value


def check_names(name: str, value: Any) -> tuple[str, ...]:
    """Return a list of names as a tuple without duplicates."""
    if not isinstance(value, list | tuple | set) or not all(isinstance(x, str) for x in value):
        raise InputError(f"{name} must be a list of names, as in ['a', 'b'], not {value!r}.")
    return tuple(dict.fromkeys(value))


def check_factory(name: str, value: Any) -> Any:
    """Return ``value`` if it is a class or a factory function."""
    # A torch module is callable too, but is an instance, not a factory.
    if not callable(value) or (hasattr(value, "state_dict") and not isinstance(value, type)):
        raise InputError(
            f"{name} must be a class or a factory function, not {value!r}. "
            "Pass it without brackets: Name in Python, @Name in gin."
        )
    return value
