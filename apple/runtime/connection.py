"""The connection to a robot, which deployment, training and teaching share."""

from __future__ import annotations

import contextlib
import logging
import signal
import threading
import time
from typing import Callable, Mapping

from .checks import InputError, check_number
from .client import NavigationClient, RosError, RosOptions
from .parameter_writer import ParameterWriter
from .policy_profile import PolicyProfile
from .process import handle_stop_signals, retry_until_deadline
from .ros1.client import Ros1Client

_MONITOR_PERIOD_SECONDS = 0.05
_RETRY_SECONDS = 0.25
logger = logging.getLogger(__name__)


class RobotConnection:
    """A robot's sensors and parameters, with a monitor thread that enforces the limits.

    While the sensors are unusable or there is no goal, the monitor sets the robot's own values,
    within the limits, whatever the caller is doing.

    Args:
        profile: The policy.
        options: The ROS names, limits and timeouts.
        dry_run: Whether to compute values without sending them.
        create_client: Finds the robot, or raises :class:`RosError`.
    """

    def __init__(
        self,
        profile: PolicyProfile,
        options: RosOptions,
        dry_run: bool = False,
        create_client: Callable[[PolicyProfile, RosOptions], NavigationClient] = Ros1Client,
    ) -> None:
        if options.lidar_offset is not None:
            profile = profile._replace(lidar_offset=options.lidar_offset)
        self.profile = profile
        self.options = options
        self.interruption_count = 0
        """Increases for as long as the policy is inactive."""
        self.closed = threading.Event()
        self._stack_error = ""
        self._fatal_error: Exception | None = None
        # A launch file starts all its nodes at once, so each step is retried.
        deadline = time.monotonic() + options.wait
        with contextlib.ExitStack() as stack:
            self.client: NavigationClient = create_client(profile, options)
            stack.callback(self.client.close)
            # The writer comes first, so that a killed session is undone even without sensors.
            self.writer: ParameterWriter = retry_until_deadline(
                lambda: ParameterWriter(self.client.parameters, profile, options, dry_run), deadline
            )
            stack.callback(self.writer.close)
            retry_until_deadline(self._open_sensors, deadline)
            self._resources = stack.pop_all()
        self.client.add_shutdown_callback(self.close)  # For `rosnode kill` and interpreter exit.
        threading.Thread(target=self._monitor_robot, daemon=True).start()

    def get_inactive_reason(self) -> str:
        """Return why the policy is inactive, or an empty string."""
        return str(self._fatal_error or "") or self._get_input_error() or self._stack_error

    def raise_fatal_error(self) -> None:
        """Raise the error that closed this connection, if there is one."""
        if self._fatal_error is not None:
            raise self._fatal_error

    def apply(self, values: Mapping[str, float]) -> dict[str, float] | None:
        """Set parameters and return the resulting values, or ``None`` if the policy is inactive."""
        self.raise_fatal_error()
        values = {name: check_number(name, value) for name, value in values.items()}
        if not self._get_input_error():
            try:
                return self.writer.apply(values, not self.client.get_blind_sector_warning())
            except RosError as error:
                self._stack_error = str(error)
            except InputError as error:
                if not self.closed.is_set():
                    self._stop_with_error(error)
                self.raise_fatal_error()
                raise
        self.interruption_count += 1
        return None

    def close(self) -> None:
        """Restore the robot's own parameters and disconnect. A second Ctrl-C is ignored."""
        self.closed.set()
        with handle_stop_signals(signal.SIG_IGN):
            self.writer.close()
            self._resources.close()

    def _open_sensors(self) -> None:
        self.writer.enforce_limits()
        self.client.open_sensors()

    def _get_input_error(self) -> str:
        if error := self.client.get_sensor_error():
            return error
        if not self.client.get_active_goal_id():
            return "move_base has no goal."
        return "" if self.client.has_plan() else "There is no global plan yet."

    def _stop_with_error(self, error: Exception) -> None:
        self._fatal_error = self._fatal_error or error
        self.closed.set()
        self.writer.close()

    def _monitor_robot(self) -> None:
        was_blind = False
        try:
            while not self.closed.wait(_MONITOR_PERIOD_SECONDS):
                warning = self.client.get_blind_sector_warning()
                is_blind = bool(warning) and not self.client.get_sensor_error()
                if is_blind and not was_blind:
                    logger.warning("%s Speeds are limited to the robot's own values.", warning)
                was_blind = is_blind
                self._enforce_limits(may_exceed_own=not warning)
        except Exception as error:  # No parameter may stay tuned without the monitor.
            if not self.closed.is_set():
                self._stop_with_error(error)

    def _enforce_limits(self, may_exceed_own: bool) -> None:
        try:
            if self.get_inactive_reason():
                self.interruption_count += 1
                self.writer.apply({}, may_exceed_own)
            else:
                self.writer.enforce_limits(may_exceed_own)
            self._stack_error = ""
        except RosError as error:
            self._stack_error = str(error)
            self.interruption_count += 1
            self.closed.wait(_RETRY_SECONDS)
