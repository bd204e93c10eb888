"""A ROS robot behind the environment that simulated robots use."""

import contextlib
import logging
import math
import time
from collections.abc import Sequence

import numpy as np

from apple.envs.fleet import Fleet, Status
from apple.fields import check_instance
from apple.parameters import ParameterSpace
from apple.records import Outcome
from apple.robots.robot import Robot, Rules
from apple.ros.adapter import RosPlanner
from apple.ros.teleop import TeleopPublisher
from apple.runtime.checks import BoolArray, InputError, check_array, check_flag
from apple.runtime.client import RosError, RosOptions
from apple.runtime.encoder import Readings
from apple.runtime.process import handle_stop_signals, wait_until

logger = logging.getLogger(__name__)
_RESEND_SECONDS = 1.0
_POLL_SECONDS = 0.01


class RosFleet(Fleet):
    """One robot under a running move_base, for ``JackalEnv(fleet=...)``. Close it when done.

    An episode is one goal. It succeeds when move_base reports success or, at a waypoint, within
    ``rules.goal_radius``; it collides on a true ``std_msgs/Bool`` on ``collision``; and it times
    out at ``rules.time_limit``, when the goal ends otherwise, or when the sensors go stale.
    Periods are in ROS time. Scores are zero, and clearance is the shortest range.

    Args:
        space: The parameters to tune.
        options: Topics and limits.
        waypoints: Rows of ``(x, y)`` in the global costmap's frame, visited cyclically.
            A single one is paired with where the robot starts. Without any, others send the goals.
        rules: When episodes end.
        block: Whether :meth:`reset` waits until the robot drives. If not, periods pass idly
            meanwhile, and :meth:`valid` is false for them.
        robot: As for :class:`RosPlanner`.
    """

    planner: RosPlanner

    def __init__(
        self,
        space: ParameterSpace | None = None,
        options: RosOptions | None = None,
        waypoints: Sequence[Sequence[float]] | None = None,
        rules: Rules | None = None,
        block: bool = True,
        robot: Robot | None = None,
    ) -> None:
        self.rules: Rules = check_instance("rules", rules or Rules(), Rules)
        self._block = check_flag("block", block)
        self._waypoints = []
        if waypoints is not None and len(waypoints) > 0:
            self._waypoints = check_array("waypoints", waypoints, (None, 2)).tolist()
        self.planner = RosPlanner(space, options, robot)
        self._connection = self.planner.connection
        self._client = self._connection.client
        if len(self._waypoints) == 1:
            self._waypoints.append(self.pose()[:2])
        distances = [math.dist(x, self._waypoints[i - 1]) for i, x in enumerate(self._waypoints)]
        if min(distances, default=math.inf) <= 2 * self.rules.goal_radius:
            self.planner.close()
            raise InputError(
                f"Waypoints must be over {2 * self.rules.goal_radius:g} m apart, and a single one "
                "that far from the robot. Move them, or lower Rules.goal_radius."
            )
        self._client.enable_commands()
        self._teleop = TeleopPublisher(self._connection)
        self._is_closed = False
        self._outcome = Outcome.RUNNING
        self._waypoint_index = 0
        self._episode_goal_id = ""
        self._sent_goal_id = ""
        self._logged_reason = ""
        self._goal_send_time = -math.inf
        self._episode_start_time = 0.0
        self._period_end_time = 0.0
        self._last_interruption_count = self._connection.interruption_count
        self._is_period_valid = False
        self._readings = self._client.get_readings(0.0)

    def problem(self) -> str:
        """Return the reason why the policy is inactive, or an empty string."""
        if self._teleop.is_active:
            return "The robot is being steered by hand."
        if self._client.is_colliding():
            return "The robot is touching something."
        return self._connection.get_inactive_reason()

    def valid(self) -> BoolArray:
        """Return whether the policy drove, on fresh sensors, throughout the last period."""
        return np.array([self._is_period_valid])

    def pose(self) -> tuple[float, float, float]:
        """Return the robot's ``(x, y, yaw)`` in the global costmap's frame."""
        return self._client.get_pose()

    def goal(self) -> tuple[float, float] | None:
        """Return the latest goal's ``(x, y)`` in the global costmap's frame, if one is known."""
        return self._client.get_goal_position()

    def steer(self, velocity: tuple[float, float] | None) -> None:
        """Drive at ``(v, w)`` for half a second, within the limits; ``None`` resumes the goal."""
        if velocity is not None:
            self._teleop.set_velocity(velocity)
            return
        should_resend = self._teleop.stop() and not self._client.is_colliding()
        if should_resend and (goal_id := self._client.send_goal()):
            self._episode_goal_id = ""
            self._goal_send_time = time.monotonic()
            self._sent_goal_id = goal_id

    def reset(self, robots: Sequence[int], rng: np.random.Generator) -> None:
        """Send the next waypoint, or follow the goal that another node sends."""
        if self._outcome != Outcome.RUNNING:
            if self._waypoints:
                self._advance_waypoint()
            self._sent_goal_id = ""
        self._outcome = Outcome.RUNNING
        self._episode_goal_id = ""
        self._update_episode()
        # Training defers signals until the end of a round, which might never come.
        with handle_stop_signals():
            while self._block and not self._episode_goal_id:
                time.sleep(_POLL_SECONDS)
                self._update_episode()
        self._last_interruption_count = self._connection.interruption_count

    def start(self, seconds: float) -> None:
        """Begin a period."""
        self._period = seconds
        self._period_end_time = self._client.get_time() + seconds
        self._is_period_valid = bool(self._episode_goal_id)

    def wait(self) -> None:
        """Return at the end of the period or of the episode, or if ROS time stops."""
        wall_deadline = time.monotonic() + self._period
        while True:
            self._update_episode()
            remaining_seconds = self._period_end_time - self._client.get_time()
            # A clock that jumps back ends the period too.
            is_in_period = 1e-6 < remaining_seconds <= self._period + 1e-6
            is_stalled = time.monotonic() > wall_deadline and self._client.get_sensor_error()
            if not is_in_period or is_stalled or self._outcome != Outcome.RUNNING:
                break
            time.sleep(min(_POLL_SECONDS, remaining_seconds))
        interruption_count = self._connection.interruption_count
        is_terminal = self._outcome in (Outcome.SUCCEEDED, Outcome.COLLIDED)
        was_interrupted = interruption_count != self._last_interruption_count or self.problem()
        self._is_period_valid &= is_terminal or not was_interrupted
        self._last_interruption_count = interruption_count

    def sense(self, lookahead: float) -> Readings:
        """Return the latest readings; while a transform is missing, the last complete ones."""
        with contextlib.suppress(RosError):
            self._readings = self._client.get_readings(lookahead)
        return self._readings

    def status(self) -> Status:
        """Return the episode's status."""
        seconds = self._get_episode_seconds() if self._episode_goal_id else 0.0
        clearance = min(float(self._readings.ranges.min()), 1.0)
        values = int(self._outcome), seconds, 0.0, self._get_goal_distance(), clearance
        return Status(*(np.array([value]) for value in values))

    def close(self) -> None:
        """Cancel a goal that this fleet sent, and restore the robot's parameters."""
        if self._is_closed:
            return
        self._is_closed = True
        with contextlib.closing(self.planner):
            if not self._client.is_shutdown():
                self._teleop.stop()
                if self._waypoints and self._sent_goal_id:
                    self._client.cancel_goal(self._sent_goal_id)
                    wait_until(lambda: self._client.get_active_goal_id() != self._sent_goal_id, 2.0)

    def _get_episode_seconds(self) -> float:
        return self._client.get_time() - self._episode_start_time

    def _get_goal_distance(self) -> float:
        goal = self.goal()
        return math.dist(goal, self.pose()[:2]) if goal else 0.0

    def _update_episode(self) -> None:
        """Begin an episode once the robot drives, or update the running one's outcome."""
        client = self._client
        if client.is_shutdown():
            raise KeyboardInterrupt
        self._connection.raise_fatal_error()
        reason = self.problem()
        has_goal = self._episode_goal_id or self._sent_goal_id
        if self._outcome == Outcome.RUNNING and client.is_colliding() and has_goal:
            self._outcome = Outcome.COLLIDED
            client.cancel_goal(self._sent_goal_id if self._waypoints else "")
        if self._outcome != Outcome.RUNNING or self._teleop.is_active:
            return
        active_goal_id = client.get_active_goal_id()
        if self._episode_goal_id:
            self._outcome = self._compute_outcome(reason)
        elif not reason and (not self._waypoints or active_goal_id == self._sent_goal_id):
            self._episode_goal_id = active_goal_id
            self._episode_start_time = client.get_time()
            self._logged_reason = ""
        elif self._waypoints and not client.is_colliding() and not client.get_sensor_error():
            self._send_waypoint()
        elif reason != self._logged_reason:
            self._logged_reason = reason
            logger.info("Waiting: %s", reason)

    def _compute_outcome(self, inactive_reason: str) -> Outcome:
        status = self._client.get_goal_status(self._episode_goal_id)
        is_at_waypoint = self._waypoints and 0 < self._get_goal_distance() <= self.rules.goal_radius
        if is_at_waypoint or (status and status.has_succeeded):
            return Outcome.SUCCEEDED
        is_late = self._get_episode_seconds() >= self.rules.time_limit
        is_replaced = self._client.get_active_goal_id() != self._episode_goal_id
        return Outcome.TIMEOUT if inactive_reason or is_late or is_replaced else Outcome.RUNNING

    def _advance_waypoint(self) -> None:
        """Select the next waypoint, or the first after resetting a simulated robot's collision."""
        self._waypoint_index = (self._waypoint_index + 1) % len(self._waypoints)
        self._goal_send_time = -math.inf
        self._client.cancel_goal(self._sent_goal_id)
        if self._outcome == Outcome.COLLIDED and self._client.reset_simulation():
            self._waypoint_index = 0

    def _send_waypoint(self) -> None:
        """Send the goal, and again if it was not received. Skip one that move_base aborts."""
        status = self._client.get_goal_status(self._sent_goal_id)
        is_recent = time.monotonic() - self._goal_send_time < _RESEND_SECONDS
        if is_recent or (status and status.is_running):
            return
        if status is not None:
            if status.was_aborted:
                waypoint = self._waypoints[self._waypoint_index]
                logger.warning("move_base cannot reach the waypoint %s.", waypoint)
            self._waypoint_index = (self._waypoint_index + 1) % len(self._waypoints)
        x, y = self._waypoints[self._waypoint_index]
        robot_x, robot_y, _ = self.pose()
        self._sent_goal_id = self._client.send_goal((x, y, math.atan2(y - robot_y, x - robot_x)))
        self._goal_send_time = time.monotonic()
