"""gin text as plain data, read without importing or building anything that it names."""

import collections
import re
import tokenize
from collections.abc import Mapping
from typing import Any

import attrs
from gin import config_parser

from apple.runtime.checks import InputError

MAX_VALUES = 200_000
MAX_DEPTH = 40
"""The limits of a config with its macros and references expanded."""


@attrs.frozen(repr=False)
class Reference:
    """``@Name``, ``@Name()`` or ``%MACRO``, as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text


class _ReferenceRecorder(config_parser.ParserDelegate):
    def configurable_reference(self, name: str, evaluate: bool) -> Reference:
        return Reference(f"@{name}{'()' if evaluate else ''}")

    def macro(self, name: str) -> Reference:
        return Reference(f"%{name}")


def parse_statements(text: str, source_name: str) -> list[Any]:
    """Return gin's statements for ``text``. ``source_name`` names it in errors."""
    try:
        return list(config_parser.ConfigParser(text + "\n", _ReferenceRecorder()))
    except RecursionError:
        raise InputError(f"{source_name} is nested over {MAX_DEPTH} deep, the limit.") from None
    except (SyntaxError, tokenize.TokenError, TypeError, ValueError) as error:
        line = (getattr(error, "text", None) or "").strip()[:100]
        cause = str(error.args[0]).splitlines()[0].rstrip(".")[:200]
        location = f", line {getattr(error, 'lineno', '')}: {line}" if line else ""
        raise InputError(
            f"Cannot parse {source_name}{location} ({cause}). Write Class.argument = value, "
            "with a finite number, text in quotes, True, False or None."
        ) from None


def get_binding_key(binding: Any) -> str:
    """Return a binding's key without its module: ``scope/Class.argument``, or a macro's name."""
    name = (
        f"{binding.selector.split('.')[-1]}.{binding.arg_name}"
        if binding.arg_name
        else binding.selector
    )
    return f"{binding.scope}/{name}" if binding.scope else name


def check_expansion(bindings: Mapping[str, Any]) -> None:
    """Raise if gin, following macros and references, would recurse endlessly or exhaust memory."""
    arguments: dict[tuple[str, str], dict[str, Any]] = collections.defaultdict(dict)
    pending = []
    for key, value in bindings.items():
        # To gin, the macro NAME is the argument NAME/macro.value.
        scope, _, name = (key if "." in key else f"{key}/macro.value").rpartition("/")
        owner, _, argument = name.rpartition(".")
        arguments[scope, owner][argument] = value
        pending.append((key, value, scope, 0))
    remaining_count = MAX_VALUES
    while pending:
        key, value, scope, depth = pending.pop()
        children: Any = ()
        if isinstance(value, Reference):
            name = re.sub(r"^%(.*)", r"\1/macro", value.text).strip("@()")
            own_scope, _, selector = name.rpartition("/")
            scope = own_scope or scope
            parts = scope.split("/")
            bound_arguments: dict[str, Any] = {}
            for scope_depth in range(len(parts) + 1):
                bound_arguments |= arguments.get(
                    ("/".join(parts[:scope_depth]), selector.split(".")[-1]), {}
                )
            children, remaining_count = bound_arguments.values(), remaining_count - len(parts) ** 2
        elif isinstance(value, dict):
            children = [*value, *value.values()]
        elif isinstance(value, list | tuple):
            children = value
        elif isinstance(value, str | bytes):
            remaining_count -= len(value) // 100
        remaining_count -= len(children)
        if depth > MAX_DEPTH:
            raise InputError(
                f"{key} refers to itself, or is nested over {MAX_DEPTH} deep. Give a literal value."
            )
        if remaining_count < 0:
            raise InputError(f"{key} expands to over {MAX_VALUES:,} values, the limit.")
        pending += [(key, x, scope, depth + 1) for x in children]


def find_imports(text: str) -> list[Any]:
    """Return the ``import`` statements of gin text."""
    statements = parse_statements(text, "the config") if "import" in text else []
    return [x for x in statements if isinstance(x, config_parser.ImportStatement)]


def format_bindings(values: Mapping[str, Any]) -> str:
    """Return gin text that binds these keys to literals or references."""
    return "\n".join(f"{key} = {value!r}" for key, value in values.items())
