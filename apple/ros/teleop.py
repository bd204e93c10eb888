"""Teleoperation of a ROS robot."""

import threading
import time

import numpy as np

from apple.runtime.checks import FloatArray, check_array
from apple.runtime.connection import RobotConnection

COMMAND_TIMEOUT_SECONDS = 0.5
"""Wall seconds for which a command is valid, so that the robot stops if its sender does."""
_PUBLISH_PERIOD_SECONDS = 0.05


class TeleopPublisher:
    """Publishes velocity commands instead of move_base.

    With :attr:`RosOptions.manual_topic`, a multiplexer gives them priority. Without it they go to
    ``cmd_vel``, and the active goal is cancelled.
    """

    def __init__(self, connection: RobotConnection) -> None:
        self._connection = connection
        self._command: FloatArray = np.zeros(2)
        self._command_time = 0.0
        self._thread: threading.Thread | None = None
        self._has_cancelled_goal = False
        self.is_active = False

    def set_velocity(self, velocity: tuple[float, float]) -> None:
        """Drive at ``(v, w)``, within the speed limits."""
        self._command = check_array("velocity", velocity, (2,))
        self._command_time = time.monotonic()
        if not self.is_active:
            self.is_active = True
            self._thread = threading.Thread(target=self._publish_commands, daemon=True)
            self._thread.start()

    def stop(self) -> bool:
        """Stop the robot and end teleoperation. Return whether a goal was cancelled."""
        self.is_active = False
        if self._thread is not None:
            self._thread.join()
        self._thread = None
        has_cancelled_goal = self._has_cancelled_goal
        self._has_cancelled_goal = False
        return has_cancelled_goal

    def _publish_commands(self) -> None:
        client = self._connection.client
        while self.is_active and not client.is_shutdown():
            goal_id = client.get_active_goal_id()
            if goal_id and not self._connection.options.manual_topic:
                self._has_cancelled_goal = True
                client.cancel_goal(goal_id)
            is_current = time.monotonic() - self._command_time < COMMAND_TIMEOUT_SECONDS
            is_permitted = not (client.get_sensor_error() or self._connection.closed.is_set())
            command = self._command if is_current and is_permitted else np.zeros(2)
            limits = np.array(self._connection.writer.speed_limits)
            client.publish_velocity(*command.clip(-limits, limits).tolist())
            time.sleep(_PUBLISH_PERIOD_SECONDS)
        client.publish_velocity(0.0, 0.0)
