"""Atomic file writes, and validated reads of text, JSON, YAML, CSV and safetensors files."""

import contextlib
import csv
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError
lazy import filelock
lazy from ruamel.yaml import (
    YAML,
    AliasEvent,
    CollectionEndEvent,
    CollectionStartEvent,
    ScalarEvent,
    YAMLError,
)

from apple.runtime.checks import InputError, format_suggestion

MAX_TEXT_LENGTH = 10_000_000
MAX_CSV_LENGTH = 200_000_000
MAX_YAML_VALUES = 100_000
"""Counted, like the depth, after expanding aliases."""
MAX_YAML_DEPTH = 40
_DECODE_ERRORS = (OSError, ValueError, LookupError, ArithmeticError)


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is flushed to disk and renamed to ``path`` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)


@contextlib.contextmanager
def lock_directory(directory: Path, conflict_message: str) -> Iterator[None]:
    """Lock ``directory`` exclusively, and delete the temporary files of interrupted writes.

    If another process holds the lock, the error begins with ``conflict_message``.
    """
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{conflict_message} in {directory}. Stop it, or wait.") from None
    with lock:
        for stale_directory in list(directory.rglob(".partial-*")):
            shutil.rmtree(stale_directory, ignore_errors=True)
        yield


def check_writable(directory: Path) -> None:
    """Raise unless ``directory`` is writable or can be created. Call it before a computation."""
    existing_path = next(
        path for path in (directory, *directory.absolute().parents) if path.exists()
    )
    if not existing_path.is_dir() or not os.access(existing_path, os.W_OK):
        raise InputError(
            f"Cannot write into {directory}: {existing_path} is not a writable directory. "
            "Choose another path."
        )


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically. Undecodable bytes of file names are written as escapes."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_text(path: Path, max_length: int = MAX_TEXT_LENGTH) -> str:
    """Read UTF-8 text, with or without a byte-order mark and with any line endings."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_length + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > max_length:
        raise InputError(f"{path} has over {max_length:,} characters, the limit. Check the path.")
    return text


@contextlib.contextmanager
def translate_decode_errors(subject: str) -> Iterator[None]:
    """Translate errors from decoding a stored file into an ``InputError`` that names ``subject``.

    ``TypeError`` and ``AttributeError`` indicate a bug and propagate, so validate the types of
    stored values with :func:`check_schema` before using them.
    """
    try:
        yield
    except (*_DECODE_ERRORS, RuntimeError, SafetensorError) as error:
        if isinstance(error, InputError) and str(error).startswith(subject):
            raise
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise InputError(
            f"{subject} is damaged ({cause.rstrip('.')}). Restore it from a copy, or make it again."
        ) from None


def check_schema(name: str, value: Any, schema: Any, key_path: tuple[str, ...] = ()) -> Any:
    """Return a decoded ``value`` if it matches ``schema``; otherwise raise ``InputError``.

    Args:
        name: The name of ``value`` in error messages.
        value: Decoded JSON, or a mapping of arrays.
        schema: A type or a union of types, where ``float`` includes ``int``; ``[item]`` for a list
            of any length; a tuple of schemas for a list of that length; or a dict from key to
            schema. There, a key that ends in ``?`` is optional, and ``"*"`` matches any other key.
        key_path: The keys from the root of the document to ``value``.
    """
    dotted_path = ".".join(key_path)
    location = f"{dotted_path} in {name}" if key_path else name
    match schema:
        case dict():
            check_schema(name, value, dict, key_path)
            key_schemas = {key.removesuffix("?"): item for key, item in schema.items()}
            for key, item in value.items():
                if key not in key_schemas and "*" not in schema:
                    unknown_path = ".".join((*key_path, key))
                    advice = format_suggestion(key, key_schemas, "Remove it, or upgrade apple-nav.")
                    raise InputError(f"unknown key {unknown_path!r} in {name}. {advice}")
                check_schema(name, item, key_schemas.get(key, schema.get("*")), (*key_path, key))
            for key in schema:
                if key not in value and not key.endswith(("?", "*")):
                    raise InputError(f"{key!r} is missing from {location}.")
        case list() | tuple():
            check_schema(name, value, list | tuple, key_path)
            item_schemas = schema * len(value) if isinstance(schema, list) else schema
            if len(value) != len(item_schemas):
                raise InputError(f"{location} must have {len(schema)} items, not {len(value)}.")
            for index, item in enumerate(value):
                check_schema(name, item, item_schemas[index], (*key_path, str(index)))
        case _:
            is_int_for_float = type(value) is int and issubclass(float, schema)
            if not isinstance(value, schema) and not is_int_for_float:
                type_name = schema.__name__ if isinstance(schema, type) else schema
                raise InputError(f"{location} must be of type {type_name}, not {value!r:.60}.")
    return value


def check_format(path: Path, version: Any, max_version: int) -> None:
    """Raise if the format ``version`` of the file is newer than ``max_version``."""
    with translate_decode_errors(str(path)):
        is_too_new = int(check_schema("format", version, float | str)) > max_version
    if is_too_new:
        raise InputError(f"{path} has format {version}, from a later release. Upgrade apple-nav.")


def read_json(path: Path, max_version: int, schema: Any = dict) -> dict[str, Any]:
    """Read a JSON object that matches ``schema`` and whose ``format`` is up to ``max_version``."""
    text = read_text(path)
    with translate_decode_errors(str(path)):
        stored = check_schema(path.name, json.loads(text), dict)
        check_format(path, stored["format"], max_version)  # A newer format has another schema.
        return check_schema(path.name, stored, schema)


def write_arrays(
    path: Path, arrays: Mapping[str, np.ndarray], version: int, **metadata: str
) -> None:
    """Write a safetensors file atomically, with ``version`` as the metadata key ``format``."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(
            safetensors.numpy.save(dict(arrays), {"format": str(version), **metadata})
        )


def read_arrays(path: Path, max_version: int) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the arrays and metadata that :func:`write_arrays` wrote."""
    with translate_decode_errors(str(path)), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        names = file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
    check_format(path, metadata.get("format", 1), max_version)
    return arrays, metadata


def read_yaml(path: Path, nodes: bool = False) -> Any:
    """Read YAML as plain data. As in YAML 1.2, ``1e-3`` is a number, and a key may appear once.

    With ``nodes``, return each document's node tree instead, without constructing values.
    """
    text = read_text(path)
    try:
        _check_yaml_size(path, YAML(typ="safe", pure=True).parse(text))
        yaml = YAML(typ="safe", pure=True)
        return list(yaml.compose_all(text)) if nodes else yaml.load(text)
    except InputError:
        raise
    # ruamel.yaml raises built-in exceptions for values such as the date 2024-13-01.
    except (YAMLError, AssertionError, TypeError, AttributeError, *_DECODE_ERRORS) as error:
        mark = getattr(error, "problem_mark", None)
        source_location = f", line {mark.line + 1}" if mark else ""
        cause = str(getattr(error, "problem", None) or error).split("\n")[0][:200]
        raise InputError(
            f"{path}{source_location} is not valid YAML ({cause}). Correct it."
        ) from None


def _check_yaml_size(path: Path, events: Iterable[Any]) -> None:
    """Check value count and depth before construction. An alias counts as its expansion."""
    anchors: dict[str, tuple[int, int]] = {}
    open_collections: list[list[Any]] = []  # Rows of [anchor, value_count at start, height].
    value_count = 0
    for event in events:
        if isinstance(event, CollectionStartEvent):
            open_collections.append([event.anchor, value_count, 0])
            anchors[event.anchor] = 0, MAX_YAML_DEPTH  # Rejects a recursive alias.
            size = 1
            height = 0
        elif isinstance(event, CollectionEndEvent):
            anchor, start_count, height = open_collections.pop()
            size = 0
            anchors[anchor] = value_count - start_count, height
        elif isinstance(event, ScalarEvent):
            size = 1 + len(event.value) // 100
            height = 0
            anchors[event.anchor] = size, height
        elif isinstance(event, AliasEvent):
            size, height = anchors.get(event.anchor, (0, 0))
        else:
            continue
        value_count += size
        if open_collections:
            open_collections[-1][2] = max(open_collections[-1][2], height + 1)
        if value_count > MAX_YAML_VALUES or len(open_collections) + height > MAX_YAML_DEPTH:
            raise InputError(
                f"{path}, line {event.start_mark.line + 1}, exceeds the limit of "
                f"{MAX_YAML_VALUES:,} values nested {MAX_YAML_DEPTH} deep, aliases counted in full."
            )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a table atomically. Prefix ``'`` to text that spreadsheets evaluate as a formula."""

    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    text = io.StringIO()
    minimal_writer, quoting_writer = (
        csv.writer(text, lineterminator="\n", quoting=quoting)
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    for cells in ([*map(escape_formula, row)] for row in (header, *rows)):
        # Without quotes, read_csv would skip the row as a comment.
        (quoting_writer if str(cells[0]).startswith("#") else minimal_writer).writerow(cells)
    write_text(path, text.getvalue())


def read_csv(path: Path, required_columns: Sequence[str] = ()) -> list[dict[str, str]]:
    """Read a table with ``required_columns``: one dict per row, except empty and comment rows.

    The header determines the delimiter: comma, semicolon or tab.
    """
    lines = ["" if x.startswith("#") else x for x in io.StringIO(read_text(path, MAX_CSV_LENGTH))]
    header_line = next((line for line in lines if line.strip(",; \t\n")), "")
    reader = csv.reader(
        lines, delimiter=max(",;\t", key=header_line.count), skipinitialspace=True, strict=True
    )
    rows = filter(any, ([cell.strip() for cell in row] for row in reader))
    try:
        header = next(rows, [])
        table = []
        while header and not header[-1]:
            header.pop()
        if len(set(header)) < len(header):
            raise csv.Error("two columns have the same name")
        if missing := [name for name in required_columns if name not in header]:
            raise csv.Error(f"the header lacks the column {missing[0]}")
        for row in rows:
            if len(row) < len(header) or any(row[len(header) :]):
                raise csv.Error(f"{len(row)} cells, but the header has {len(header)}")
            table.append(dict(zip(header, row, strict=False)))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Correct it.") from None
    return table
