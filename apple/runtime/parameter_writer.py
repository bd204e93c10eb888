"""Sets a policy's parameters on a running stack within the limits, and restores the originals."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import threading
from typing import Any, Callable, Mapping

from . import compatibility
from .checks import InputError, check_number
from .client import ParameterClient, RosError, RosOptions, ServerDescription, StackDescription
from .parameter_backup import ParameterBackup, restore_backup
from .policy_profile import PolicyProfile
from .safety_limits import LIMITED_ROLES, SPEED_ROLES, infer_role
from .server_limits import ServerLimits
from .watchdog import Watchdog

logger = logging.getLogger(__name__)


class ParameterWriter:
    """Sets parameters, by the policy's names, on the controller and the inflation layers.

    It is thread-safe. After a :class:`RosError`, the next call reconnects. After any other
    :class:`InputError` from the stack, close it.

    Args:
        client: The stack.
        profile: The policy.
        options: The limits.
        dry_run: Whether to compute values without sending them.
        create_watchdog: Starts the watchdog, given ``client`` and the session ID.
    """

    def __init__(
        self,
        client: ParameterClient,
        profile: PolicyProfile,
        options: RosOptions,
        dry_run: bool = False,
        create_watchdog: Callable[[ParameterClient, str], Any] = Watchdog,
    ) -> None:
        self._client = client
        self._profile = profile
        self._options = options
        self._dry_run = dry_run
        self._lock = threading.RLock()
        self._is_closed = False
        self._is_connected = False
        self._stack = StackDescription("", ())
        self._watchdog: Any = None
        self._requested_values: Mapping[str, float] = {}
        self._altered_values: dict[tuple[str, str], tuple[float, float]] = {}
        """By server and name, the last request that it answered with another value, and that."""
        self._warnings: list[str] = []
        self._last_inputs: Any = None
        self.required_controller_name = options.planner or profile.required_controller_name
        self.values = {name: (low + high) / 2 for name, (low, high) in profile.bounds.items()}
        """The current values. Those that the stack lacks are as last requested."""
        self.speed_limits = (0.0, 0.0)
        """The highest permitted speed in m/s and turn rate in rad/s."""
        self._backup = ParameterBackup(client)
        if not dry_run:
            self._backup.claim()
        try:
            self._read_values()
            plain_options = dataclasses.replace(options, allow={})
            compatibility.check_allow_option(options, profile, self._create_limits(plain_options))
            if not dry_run:
                self._watchdog = create_watchdog(client, self._backup.session_id)
            self.apply({})
        except BaseException:
            self.close()
            raise

    @property
    def controller_name(self) -> str:
        """The name of the running controller."""
        return self._stack.controller_name

    def apply(self, values: Mapping[str, float], may_exceed_own: bool = True) -> dict[str, float]:
        """Set ``values``, and the robot's own values for the rest, all within the limits.

        Args:
            values: The policy's request; empty while the policy is inactive.
            may_exceed_own: Whether the options may raise a limit above the robot's own value.

        Returns:
            The resulting values of the policy's parameters.
        """
        values = {name: check_number(name, value) for name, value in values.items()}
        with self._lock:
            if self._is_closed:
                raise InputError("The connection to the robot is closed. Open a new one.")
            self._requested_values = values
            try:
                self._write_values(self._read_values(), may_exceed_own)
            except BaseException:  # After an interrupt, too, a reply may be pending.
                self._disconnect()
                raise
            return dict(self.values)

    def enforce_limits(self, may_exceed_own: bool = True) -> None:
        """Adopt an operator's changes, and apply the last request within the resulting limits."""
        with self._lock:
            self.apply(self._requested_values, may_exceed_own)

    def close(self) -> None:
        """Restore the exact originals, delete the backup and stop the watchdog."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            try:
                if not self._dry_run:
                    self._restore_originals()
            except RosError as error:
                logger.error("Could not restore the parameters: %s Restart move_base.", error)
            except InputError as error:
                logger.debug("Another session owns the backup: %s", error)
            finally:
                if self._watchdog is not None:
                    self._watchdog.close()
                self._client.disconnect()

    def _restore_originals(self) -> None:
        for _ in range(2):  # The first attempt may only detect a stale connection.
            try:
                self._read_values()
                break
            except InputError:
                self._disconnect()
        self._backup.save(is_forced=True)
        errors = restore_backup(self._client, self._backup.session_id, is_exit=True)
        for server in self._stack.servers:
            if server.name in errors:
                raise errors[server.name]
        if self._stack.servers or not errors:
            self._client.write_backup(None)

    def _disconnect(self) -> None:
        self._is_connected = False
        self._requested_values = {}
        self._last_inputs = None
        self._client.disconnect()
        if not self._dry_run:
            # A respawned stack would load the policy's values, and some it never reads again.
            with contextlib.suppress(InputError):
                session_id = self._backup.session_id
                restore_backup(self._client, session_id, is_exit=False, is_startup_only=True)

    def _read_values(self) -> dict[str, dict[str, float]]:
        """Return each server's values, after adopting those that other clients have set."""
        is_reconnection = not self._is_connected
        if is_reconnection:
            self._connect()
        self._client.check_connection()
        names = [server.name for server in self._stack.servers]
        values = {name: self._client.get_parameters(name) for name in names}
        self._check_watchdog()
        for name in names:
            overwritten_values = self._client.pop_overwritten_values(name)
            self._backup.observe(name, values[name], self._is_limit, is_reconnection)
            if overwritten_values:
                self._backup.observe(name, overwritten_values, self._is_limit)
            for key, value in values[name].items():
                self._backup.records[name][key].expected_values = [value]
        if is_reconnection and not self._is_closed:
            self._check_compatibility()
        self._is_connected = True
        return values

    def _connect(self) -> None:
        if not self._dry_run:
            self._backup.check_ownership()
        self._stack = self._client.connect()
        self._altered_values.clear()
        current_names = [server.name for server in self._stack.servers]
        if not self._dry_run and self._backup.records.keys() - current_names:
            restore_backup(self._client, self._backup.session_id, False, current_names)

    def _check_watchdog(self) -> None:
        if self._watchdog is not None:
            self._watchdog.check_idle()

    def _check_compatibility(self) -> None:
        compatibility.check_controller(self.required_controller_name, self._stack)
        servers = self._create_limits(self._options)
        warnings = compatibility.find_warnings(self._profile, self._stack, servers, self._options)
        for warning in warnings:
            if warning not in self._warnings:
                logger.warning(warning)
        self._warnings = warnings

    def _is_limit(self, name: str) -> bool:
        roles = (x.role for x in self._profile.specs if name in (x.name, *x.ros_aliases))
        return next(roles, infer_role(name)) in LIMITED_ROLES

    def _create_limits(self, options: RosOptions) -> list[ServerLimits]:
        return [self._create_server_limits(server, options) for server in self._stack.servers]

    def _create_server_limits(self, server: ServerDescription, options: RosOptions) -> ServerLimits:
        records = self._backup.records[server.name].items()
        return ServerLimits(
            server,
            self._profile.specs,
            {name: x.original for name, x in records},
            {name: x.operator_value for name, x in records if x.operator_value is not None},
            options,
            self._stack.inscribed_radius,
        )

    def _write_values(self, values: dict[str, dict[str, float]], may_exceed_own: bool) -> None:
        records = self._backup.records
        provenance = [(x.original, x.operator_value) for s in records.values() for x in s.values()]
        inputs = (self._requested_values, may_exceed_own, provenance)
        if (inputs, values) == self._last_inputs:
            return
        servers = self._create_limits(self._options)
        self.speed_limits = (
            servers[0].get_speed_limit(SPEED_ROLES[0], may_exceed_own).top_speed,
            servers[0].get_speed_limit(SPEED_ROLES[1], may_exceed_own).top_speed,
        )
        changes = [self._prepare_changes(x, values[x.server.name], may_exceed_own) for x in servers]
        if not self._dry_run:
            self._backup.save(is_forced=any(changes))
        for limits, server_changes in zip(servers, changes):
            if server_changes and not self._dry_run:
                server_changes = self._send_changes(limits, server_changes, may_exceed_own)
            values[limits.server.name] = {**values[limits.server.name], **server_changes}
        self._last_inputs = (inputs, values)
        current_values = {
            name: values[limits.server.name][live_name]
            for limits in servers
            for name in self._profile.bounds
            for live_name in limits.resolve_names(name)
        }
        self.values = {**self.values, **self._requested_values, **current_values}

    def _prepare_changes(
        self, limits: ServerLimits, current_values: Mapping[str, float], may_exceed_own: bool
    ) -> dict[str, float]:
        """Return the values to send to one server, and record them in the backup."""
        server_name = limits.server.name
        skipped_names = compatibility.find_foreign_weights(self._profile, self._stack)
        request = {k: x for k, x in self._requested_values.items() if k not in skipped_names}
        fallbacks = limits.compute_values({})
        changes = {}
        for name, value in limits.compute_values(request, may_exceed_own).items():
            record = self._backup.records[server_name][name]
            record.fallback = fallbacks[name]
            current_value = current_values[name]
            if (
                value == current_value
                or not math.isfinite(value)
                or self._altered_values.get((server_name, name)) == (value, current_value)
                or (request and limits.is_equivalent(name, value, current_value))
            ):
                continue
            changes[name] = value
            if not self._dry_run:
                record.add_written_value(value)
        return changes

    def _send_changes(
        self, limits: ServerLimits, changes: Mapping[str, float], may_exceed_own: bool
    ) -> dict[str, float]:
        """Send values to one server, and return those that it accepted for them."""
        server_name = limits.server.name
        self._check_watchdog()
        reply = self._client.set_parameters(server_name, changes)
        for name, value in changes.items():
            record = self._backup.records[server_name][name]
            if reply[name] != value:
                record.add_written_value(reply[name])
            record.expected_values = [reply[name]]
        for name, value in changes.items():
            if math.isclose(reply[name], value, rel_tol=1e-6):
                continue
            self._backup.save()
            text = f"{server_name} set {name}={reply[name]:g} (requested {value:g})"
            low, high = limits.get_safe_range(name, may_exceed_own)
            if not low - 1e-6 <= reply[name] <= high + 1e-6:
                raise InputError(
                    f"{text}, outside the safe range [{low:g}, {high:g}]. Deployment stopped."
                )
            if (server_name, name) not in self._altered_values:
                logger.warning("%s.", text)
            self._altered_values[server_name, name] = (value, reply[name])
        return {name: reply[name] for name in changes}
