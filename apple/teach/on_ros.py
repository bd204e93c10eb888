"""A ROS robot in a session, and the gamepad that is plugged into it."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from apple.envs.fleet import Status
from apple.envs.render import transform_to_world
from apple.methods.imitation.demonstrations import Moment
from apple.robots.robot import Robot
from apple.ros.fleet import RosFleet
from apple.runtime.checks import BoolArray, InputError, check_choice, check_integer
from apple.runtime.client import RosError
from apple.runtime.encoder import Readings
from apple.runtime.ros1 import system as ros
from apple.teach.robot import LiveRobot, create_view
from apple.teach.session import Session

BUTTONS = {"good": 0, "bad": 1, "undo": 2, "wheel": 4, "pause": 7}
"""A, B, X, LB and Start of an Xbox controller, as Linux numbers them."""
_CYCLE_SECONDS = 0.04
_PLAN_METRES = 50.0
logger = logging.getLogger(__name__)


class RosRobot(LiveRobot):
    """Holds a ROS robot still, steers it or lets it drive, always through its fleet's limits.

    Args:
        fleet: The robot, made with ``block=False``.
        robot: Gives the outline that is drawn.
    """

    def __init__(self, fleet: RosFleet, robot: Robot | None = None) -> None:
        super().__init__()
        self._fleet = fleet
        self.planner = fleet.planner
        self._client = fleet.planner.connection.client
        self._body = (robot or Robot()).polygons.round(4).tolist()
        self._offset = fleet.planner.connection.profile.lidar_offset
        max_speed, max_turn_rate = fleet.planner.connection.writer.speed_limits
        forward, backward, turn = self.limits
        self.limits = min(forward, max_speed), min(backward, max_speed), min(turn, max_turn_rate)
        self._pose = fleet.pose()
        self._goal = None
        self._closed = threading.Event()
        self._steering_lock = threading.Lock()
        self._thread = threading.Thread(target=self._run_control_loop, name="robot", daemon=True)

    @property
    def problem(self) -> str:
        """Why the policy is inactive, or an empty string."""
        return self._fleet.problem() or ("" if self.valid()[0] else "Waiting for a goal.")

    def valid(self) -> BoolArray:
        """Return whether the policy drove throughout the last period."""
        return self._fleet.valid()

    def reset(self, robots: Sequence[int], rng: np.random.Generator) -> None:
        """Head for the next goal, once the person lets the robot drive."""
        self._apply_controls()
        self._fleet.reset(robots, rng)
        self.scene = {"body": self._body, "goalRadius": 0.3}
        if self._thread.ident is None:
            self._thread.start()

    def idle(self, seconds: float) -> None:
        """Wait, and meanwhile send or pick up a goal."""
        self.start(seconds)
        self.wait()

    def start(self, seconds: float) -> None:
        """Begin a period."""
        self._fleet.start(seconds)

    def wait(self) -> None:
        """Return at its end."""
        self._fleet.wait()

    def sense(self, lookahead: float) -> Readings:
        """Return the newest readings."""
        return self._fleet.sense(lookahead)

    def status(self) -> Status:
        """Return the episode's status."""
        return self._fleet.status()

    def moment(self) -> tuple[Moment, dict[str, Any]]:
        """Return a row for a demonstration, its beams' angles, and the last goal, if any."""
        readings = self.sense(0.0)
        odometry = [*self._pose, *readings.velocity[0]]
        moment = Moment(self._client.get_time(), odometry, readings.ranges[0])
        return moment, {"angles": readings.angles, "goal": self._goal}

    def close(self) -> None:
        """Stop the thread. Closing the fleet, which restores the robot, is left to its owner."""
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()

    def _apply_controls(self) -> None:
        with self._steering_lock:
            mode = self.controls.mode
            self._fleet.steer({"teaching": None, "wheel": self.command()}.get(mode, (0.0, 0.0)))

    def _run_control_loop(self) -> None:
        while not self._closed.wait(_CYCLE_SECONDS) and not self._client.is_shutdown():
            self._apply_controls()
            with contextlib.suppress(RosError):  # The last pose stays displayed.
                self._pose = self._fleet.pose()
            readings = self.sense(_PLAN_METRES)
            status = self.status()
            if readings.plan.any():
                self._goal = transform_to_world(readings.plan[0, -1], *self._pose).tolist()
            self.view = create_view(time.monotonic(), self._pose, readings, self._offset) | {
                "goal": self._goal,
                "seconds": float(status.time[0]),
                "outcome": int(status.outcome[0]),
            }


def check_buttons(changes: Sequence[str]) -> dict[str, int]:
    """Return :data:`BUTTONS` with changes such as ``bad=2``."""
    buttons = dict(BUTTONS)
    for name, _, number in (change.partition("=") for change in changes):
        if not number.strip().isdecimal():
            raise InputError("--joy-button takes NAME=NUMBER, such as bad=2.")
        buttons[check_choice("button", name.strip(), BUTTONS)] = check_integer(name, int(number))
    if len(set(buttons.values())) < len(buttons):
        raise InputError(f"Two actions share a button in {buttons}. Move one with --joy-button.")
    return buttons


class JoyRater:
    """Lets a ``sensor_msgs/Joy`` topic do what a page does. Close it when done.

    Its user counts as present from their first press on, for as long as messages keep coming, so
    ``joy_node`` needs its ``autorepeat_rate``. Axes 1 and 0 are throttle and turn.
    """

    def __init__(
        self, session: Session, topic: str = "joy", buttons: Mapping[str, int] = BUTTONS
    ) -> None:
        self._session = session
        self._buttons = buttons
        self._pressed: set[str] = set()
        self._is_in_use = False
        self._last_rating_time = -math.inf
        self._subscriber = ros.Subscriber(topic, ros.Joy, self._handle_joy, tcp_nodelay=True)

    def close(self) -> None:
        """Unsubscribe."""
        ros.unregister(self._subscriber)
        self._session.robot.controls.mark_absent(self)

    def _handle_joy(self, joy: Any) -> None:
        pressed = {name for name, i in self._buttons.items() if any(joy.buttons[i : i + 1])}
        newly_pressed = pressed - self._pressed
        released = self._pressed - pressed
        self._pressed = pressed
        self._is_in_use = self._is_in_use or bool(pressed)
        if self._is_in_use:
            self._send_message("here", visible=True)
        if "pause" in newly_pressed:
            self._send_message("pause", paused=not self._session.robot.controls.paused)
        if "undo" in newly_pressed:
            self._send_message("undo")
        if "wheel" in newly_pressed | released:
            self._send_message("wheel", taken="wheel" in newly_pressed)
        if "wheel" in pressed and len(joy.axes) >= 2:
            self._send_message("steer", throttle=joy.axes[1], turn=joy.axes[0])
        is_repeat_due = time.monotonic() - self._last_rating_time >= 0.9 * self._session.log.period
        if ratings := {"bad", "good"} & (pressed if is_repeat_due else newly_pressed):
            self._last_rating_time = time.monotonic()
            self._send_message("rate", value=float("bad" not in ratings), source="joy")

    def _send_message(self, message_type: str, **fields: Any) -> None:
        try:
            self._session.handle_message(self, {"type": message_type, **fields})
        except InputError as error:
            logger.warning("Gamepad: %s", error)
