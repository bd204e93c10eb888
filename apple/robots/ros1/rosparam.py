"""YAML as rosparam reads it.

A file may hold several documents, a key may repeat or contain slashes, ``yes`` and ``off`` are
flags, angles have tags of their own, and ``1e-3`` is text.
"""

import ast
import contextlib
import math
import operator
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import MappingNode, ScalarNode

from apple.files import read_yaml
from apple.runtime.checks import InputError

MAX_NAME = 500
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?\d[\d_]*|([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?")
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}

Key = tuple[str, ...]


class Setting(NamedTuple):
    """A parameter's value, and where it was written."""

    value: Any
    file: Path
    line: int

    @property
    def source_location(self) -> str:
        """The file and line, for a message."""
        return f"{self.file}, line {self.line}"


def read_settings(path: Path) -> dict[Key, Setting]:
    """Return a file's parameters by their full names. Of a repeated one, the last counts."""
    mappings = [x for x in read_yaml(path, nodes=True) if isinstance(x, MappingNode)]
    try:
        return {
            key: Setting(x, path, line)
            for node in mappings
            for key, x, line in _iterate_leaves(node)
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _iterate_leaves(node: Any, prefix: Key = ()) -> Iterator[tuple[Key, Any, int]]:
    """Yield the name, plain value and line of each parameter. No tag constructs anything."""
    # A mapping's own keys override those merged into it with <<.
    for key, child in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
        if not isinstance(key, ScalarNode):
            continue
        name = prefix + tuple(filter(None, re.split("[/~]", key.value.removeprefix("<<"))))
        if sum(map(len, name)) > MAX_NAME:  # Every parameter below it would repeat it.
            raise InputError(f"A parameter's name is over {MAX_NAME} characters, the limit.")
        for part in child.value[::-1] if key.value == "<<" and child.id == "sequence" else [child]:
            if isinstance(part, MappingNode):
                yield from _iterate_leaves(part, name)
            elif name and (value := _convert_node(part)) is not None:
                yield name, value, key.start_mark.line + 1


def _convert_node(node: Any) -> Any:
    if isinstance(node, MappingNode):
        return {"/".join(key): value for key, value, _ in _iterate_leaves(node)}
    return (
        _convert_scalar(node)
        if isinstance(node, ScalarNode)
        else [_convert_node(x) for x in node.value]
    )


def _convert_scalar(node: Any) -> Any:
    """Return a scalar as rosparam converts it. Anything unrecognised stays a string."""
    text = node.value.strip()
    tag = str(node.tag)
    is_unquoted = not node.style
    call = re.fullmatch(r"(deg|rad)\((.*)\)", text)
    if tag in ("!degrees", "!radians") or (call and is_unquoted):
        with contextlib.suppress(SyntaxError, ValueError, KeyError, ArithmeticError):
            angle = _evaluate_arithmetic(
                ast.parse((call[2] if call else text)[:200], mode="eval").body
            )
            return math.radians(angle) if tag == "!degrees" or text.startswith("deg") else angle
    if not is_unquoted:
        return node.value
    if text.lower() in ("", "~", "null"):
        return None
    return (
        float(text.replace("_", "")) if _NUMBER.fullmatch(text) else _FLAGS.get(text.lower(), text)
    )


def _evaluate_arithmetic(node: ast.expr) -> float:
    """Evaluate arithmetic on numbers and ``pi``, where rosparam would call ``eval``."""
    match node:
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.Name("pi"):
            return math.pi
        case ast.UnaryOp(operation, operand):
            return _OPERATORS[type(operation)](_evaluate_arithmetic(operand))
        case ast.BinOp(left, operation, right):
            return _OPERATORS[type(operation)](
                _evaluate_arithmetic(left), _evaluate_arithmetic(right)
            )
    raise ValueError
