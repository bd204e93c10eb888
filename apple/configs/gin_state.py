"""gin's global state: registration, isolation from the caller's bindings, and error messages."""

import contextlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

import gin

import apple
from apple.configs.syntax import find_imports
from apple.imports import import_module_from_file
from apple.runtime.checks import InputError, format_suggestion

_registered_names: set[str] = set()


def register_classes(text: str) -> None:
    """Register the public classes that the text names. Importing them all would load torch."""
    for name in set(re.findall(r"\b[A-Z]\w+", text)) & _get_class_names() - _registered_names:
        gin.register(getattr(apple, name), module="apple")
        _registered_names.add(name)
    for statement in find_imports(text):
        import_module_from_file(statement.module)


@contextlib.contextmanager
def isolate_bindings() -> Iterator[None]:
    """Give the block an empty gin configuration, and restore the caller's afterwards."""
    state: Any = gin.config  # gin 0.5 has no public way to save its state.
    stores = state._CONFIG, state._OPERATIVE_CONFIG, state._SINGLETONS, state._IMPORTS
    saved_stores = [store.copy() for store in stores]
    was_locked = gin.config_is_locked()
    gin.clear_config()
    try:
        yield
    finally:
        gin.clear_config()
        for store, saved in zip(stores, saved_stores, strict=True):
            store.update(saved)
        state._set_config_is_locked(was_locked)


def get_bound_value(key: str) -> Any:
    """Return what a key is bound to, in its scope or an outer one, or else its default."""
    scopes, _, name = key.rpartition("/")
    for depth in range(scopes.count("/") + bool(scopes), -1, -1):
        scoped_key = "/".join([*scopes.split("/")[:depth], name])
        with contextlib.suppress(ValueError):
            return gin.query_parameter(scoped_key if "." in name else f"%{scoped_key}")
    class_name, argument = name.split(".")
    return _get_arguments(class_name)[argument].default


def _get_class_names() -> set[str]:
    """Return the public classes, except those that open a port, a robot or a log."""
    excluded = {*apple.ros.__all__, *apple.teach.__all__, "RatingLog"}
    return {name for name in apple.__all__ if name[0].isupper()} - excluded


def _get_arguments(class_name: str) -> Any:
    configurable = getattr(apple, class_name, None) or gin.get_configurable(class_name)
    return inspect.signature(configurable).parameters


@contextlib.contextmanager
def translate_gin_errors() -> Iterator[None]:
    """Reword gin's errors, and drop the call trace that it appends to ours."""
    try:
        yield
    except KeyError as error:
        if not (match := re.search(r"Ambiguous selector '(.*?)', matches \[(.*?)\]", str(error))):
            raise
        raise InputError(f"{match[1]} is ambiguous. Write one of {match[2]}.") from None
    except (ValueError, TypeError) as error:
        message = str(error).split("\n  In ")[0].strip()
        if isinstance(error, InputError):
            raise InputError(message) from None
        if match := re.search(
            r"No configurable matching (?:reference )?'@?(?:\S*/)?([\w.]+)", message
        ):
            raise InputError(
                f"The config names an unknown class {match[1]!r}. "
                + format_suggestion(
                    match[1], _get_class_names(), "The manual's API page lists them."
                )
            ) from None
        if match := re.search(
            r"Configurable '(?:\w+\.)*(\w+)' doesn't have a parameter named '(\w+)'", message
        ):
            known = _get_arguments(match[1])
            raise InputError(
                f"{match[1]} has no setting {match[2]!r}. {format_suggestion(match[2], known)}"
            ) from None
        if match := re.search(r"'macro' \(.*\) in scope '(.*?)'", str(error)):
            raise InputError(
                f"The macro %{match[1]} is not defined. Add: {match[1]} = value"
            ) from None
        if re.match(r"[\w.]+\(\) (missing|got|takes) ", message):
            cause = message.splitlines()[0]
            raise InputError(
                f"The config builds something wrongly: {cause}. "
                "@Name passes a class, and @Name() an object."
            ) from None
        raise
