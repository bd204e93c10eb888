"""The robot's own parameter values, stored where they outlive this process."""

from __future__ import annotations

import array
import contextlib
import json
import logging
import uuid
from typing import Any, Callable, Container, Mapping

import numpy as np

from .checks import InputError
from .client import ParameterClient, RosError

FORMAT = 1
_MAX_HISTORY_LENGTH = 1_000_000
"""Values per parameter: 4 MB, or almost six days at 2 Hz."""
logger = logging.getLogger(__name__)


def is_same_value(first: float, second: float) -> bool:
    """Compare in float32, because other clients round the values that they write back."""
    first_rounded, second_rounded = array.array("f", (first, second))
    return first_rounded == second_rounded or (first != first and second != second)


def _contains_value(values: Any, value: float) -> bool:
    return any(is_same_value(value, x) for x in values)


class ParameterRecord:
    """The provenance of one parameter's values."""

    def __init__(self, original: float) -> None:
        self.original = original
        """The value to restore at exit."""
        self.fallback = original
        """The original within the current limits: the value while the policy is inactive."""
        self.operator_value: float | None = None
        """The value that an operator last set while the policy was connected."""
        self.expected_values = [original]
        """The values that the server can have unless another client has written to it."""
        self.first_original = original
        self._history: list[tuple[float, array.array[float]]] = []
        """Pairs of an original and the values that were written in its place, oldest first."""

    @property
    def is_displaced(self) -> bool:
        """Whether the server may have another value than the original."""
        return any(x != self.original for x in (*self.expected_values, self.fallback))

    def add_written_value(self, value: float) -> None:
        """Record a value that is sent to the server."""
        if value not in self.expected_values:
            self.expected_values.append(value)
        if is_same_value(value, self.original):
            return
        if not self._history or self._history[-1][0] != self.original:
            self._history.append((self.original, array.array("f")))
        values = self._history[-1][1]
        values.append(value)
        if len(values) > _MAX_HISTORY_LENGTH:
            del values[: _MAX_HISTORY_LENGTH // 10]

    def find_displaced_original(self, value: float) -> float | None:
        """Return the original that ``value`` replaced, if this process ever wrote that value."""
        if not is_same_value(value, self.original):
            for original, values in reversed(self._history):
                if array.array("f", [value])[0] in np.array(values):
                    return original
        return None


class ParameterBackup:
    """Distinguishes the robot's own values from those that a policy wrote, and stores both."""

    def __init__(self, client: ParameterClient) -> None:
        self._client = client
        self.session_id = uuid.uuid4().hex
        self.records: dict[str, dict[str, ParameterRecord]] = {}
        """By server name and parameter name."""
        self._saved_text = ""
        self._inherited = read_backup(client) or {"owner": "", "originals": {}}
        """The backup that an earlier process left."""
        for server_name, originals in self._inherited["originals"].items():
            self.records[server_name] = {}
            for name, original in originals.items():
                record = self.records[server_name][name] = ParameterRecord(original)
                for value in self._inherited["ours"][server_name][name]:
                    record.add_written_value(value)
        self._observed_servers: set[str] = set()

    def claim(self) -> None:
        """Become the only process that tunes this stack."""
        owner = self._inherited["owner"]
        is_other_process = owner not in ("", self._client.get_process_address())
        if is_other_process and self._client.is_process_alive(owner):
            raise InputError(f"The node at {owner} already tunes this robot. Stop it first.")
        self.save()

    def check_ownership(self) -> None:
        """Raise if another session has claimed the stack since this one read the backup."""
        stored = read_backup(self._client)
        if stored is None:
            self._saved_text = ""
        elif stored.get("session") != self.session_id and stored != self._inherited:
            raise InputError(
                f"The node at {stored['owner']} now tunes this robot, so this policy has stopped."
            )

    def observe(
        self,
        server_name: str,
        values: Mapping[str, float],
        is_limit: Callable[[str], bool],
        is_reconnection: bool = False,
    ) -> None:
        """Adopt those of a server's values that another client has set.

        Args:
            server_name: The server.
            values: Values that it has, or had.
            is_limit: Returns whether a parameter is a speed or an acceleration.
            is_reconnection: Whether a restart or the watchdog may have changed the values.
        """
        records = self.records.setdefault(server_name, {})
        changes = {}
        for name, value in values.items():
            record = records.setdefault(name, ParameterRecord(value))
            if is_reconnection and (
                _contains_value((record.original, record.fallback), value)
                or _contains_value(record.expected_values, value)
            ):
                record.add_written_value(value)
            elif not _contains_value(record.expected_values, value):
                changes[name] = value
        for name, value in changes.items():
            if server_name not in self._observed_servers:  # Set before this process started.
                records[name] = ParameterRecord(value)
            else:
                is_single = len(changes) == 1
                self._adopt(server_name, name, value, is_limit(name), is_single, is_reconnection)
        self._observed_servers.add(server_name)

    def save(self, is_forced: bool = False) -> None:
        """Store the backup if it has changed or ``is_forced``, unless another session owns it."""
        displaced = {
            server_name: {name: x for name, x in records.items() if x.is_displaced}
            for server_name, records in self.records.items()
        }

        def collect_values(get_value: Callable[[ParameterRecord], Any]) -> dict[str, Any]:
            return {
                server_name: {name: get_value(x) for name, x in records.items()}
                for server_name, records in displaced.items()
            }

        document = {
            "format": FORMAT,
            "owner": self._client.get_process_address(),
            "session": self.session_id,
            "originals": collect_values(lambda x: x.original),
            "fallbacks": collect_values(lambda x: x.fallback),
            "ours": collect_values(lambda x: sorted({*x.expected_values, x.fallback})),
        }
        text = json.dumps(document)
        if is_forced or text != self._saved_text:
            self.check_ownership()
            self._saved_text = ""  # A write that times out may still take effect.
            self._client.write_backup(text)
            self._saved_text = text

    def _adopt(
        self,
        server_name: str,
        name: str,
        value: float,
        is_limit: bool,
        is_single_change: bool,
        is_reconnection: bool,
    ) -> None:
        record = self.records[server_name][name]
        previous_value = record.operator_value
        displaced_original = record.find_displaced_original(value)
        record.expected_values = [value]
        record.operator_value = value
        if displaced_original is not None:
            # A speed zone or `dynparam load` writes back what it read, which undoes its change.
            record.original = displaced_original
            if not (is_limit or is_single_change):
                record.operator_value = None
        elif not is_same_value(value, record.original):
            record.original = value
        is_relaunch = is_reconnection and is_same_value(value, record.first_original)
        if is_limit and is_relaunch and previous_value is not None:
            record.operator_value = min(previous_value, value, key=abs)
        if record.operator_value is None:
            effect = "The policy had written that value, and continues to set it"
        elif is_limit:
            effect = f"The policy is limited to {record.operator_value:g}"
        else:
            effect = "The policy leaves it there"
        logger.warning(
            "Another client set %s/%s = %g. %s; on exit it will be %g.",
            *(server_name, name, value, effect, record.original),
        )


def read_backup(client: ParameterClient) -> dict[str, Any] | None:
    """Return the stored backup, if there is one."""
    text = client.read_backup()
    if not text:
        return None
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise ValueError("it is from a later release")
        for server_name, originals in stored["originals"].items():
            for name, original in originals.items():
                array.array("d", [original, *stored["ours"][server_name][name]])
        return {**stored, "owner": str(stored["owner"])}
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"Cannot read the saved originals ({error}). Relaunch move_base, then run: "
            f"rosparam delete /apple/originals{client.stack_name}"
        ) from None


def restore_backup(
    client: ParameterClient,
    session_id: str,
    is_exit: bool,
    skipped_servers: Container[str] = (),
    is_startup_only: bool = False,
) -> dict[str, RosError]:
    """Replace the values that a session wrote, and leave those that another client has set since.

    Args:
        client: The stack.
        session_id: The session. Nothing is changed unless it owns the stored backup.
        is_exit: Whether to restore the exact originals, rather than the fallback values.
        skipped_servers: Servers to leave unchanged.
        is_startup_only: Whether to change only the values that servers load at their next start.

    Returns:
        The error of each server that did not respond. Its start-up values are restored instead.
    """
    stored = read_backup(client)
    if stored is None or stored.get("session") != session_id:
        return {}

    def restore_server(server_name: str, read: Callable[..., Any], write: Any) -> None:
        current_values = read(server_name)
        changes = {}
        for name, value in stored["originals" if is_exit else "fallbacks"][server_name].items():
            current_value = current_values.get(name)
            is_changed = isinstance(current_value, (int, float)) and current_value != value
            if is_changed and _contains_value(stored["ours"][server_name][name], current_value):
                changes[name] = value
        if changes:
            write(server_name, changes)

    errors = {}
    for server_name, originals in stored["originals"].items():
        if not originals or server_name in skipped_servers:
            continue
        if not is_startup_only:
            try:
                restore_server(server_name, client.get_parameters, client.set_parameters)
                continue
            except RosError as error:
                errors[server_name] = error
        with contextlib.suppress(RosError):
            restore_server(
                server_name, client.get_startup_parameters, client.set_startup_parameters
            )
    return errors
