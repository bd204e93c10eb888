"""The session protocol: requests from pages and gamepads, and the messages sent to them."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from apple.feedback.human import HumanRater
from apple.feedback.log import RatingLog
from apple.runtime.checks import InputError, check_choice, check_flag, check_number
from apple.teach.robot import LiveRobot

Message = dict[str, Any]
SOURCES = ("button", "keyboard", "gamepad", "slider", "joy", "script")
_MAX_NAME_LENGTH = 60
_RECENT_PERIOD_COUNT = 60
"""The number of periods in the page's rating history."""
_MAX_BIN_COUNT = 40
_MAX_EPISODE_COUNT = 200


def check_name(name: Any) -> str:
    """Return a rater's name, which may be empty."""
    if not isinstance(name, str) or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"A name must be one line of at most {_MAX_NAME_LENGTH} characters.")
    return name.strip()


class Session:
    """Connects a robot, a rating log and the clients. It starts paused.

    Args:
        robot: The robot to teach.
        log: The rating log, open for writing.
        name: The rater's name for presses that do not specify one.
    """

    def __init__(self, robot: LiveRobot, log: RatingLog, name: str = "") -> None:
        self.robot = robot
        self.log = log
        self.name = check_name(name)
        self.run_comparison: Callable[[], Message] | None = None
        """Simulates the initial and the current policy in one world."""
        self.is_accepting_ratings = False
        """Whether there is a current decision that a press can rate."""
        self.has_revised_ratings = False
        """Whether earlier ratings have changed since the learner read them."""
        self.failure: OSError | None = None
        """The error from a failed log write, which ends the session."""
        self.signals = 0
        self.budget = 0
        self.manual_seconds = 0.0
        self.latest_messages: dict[str, Message] = {}
        """The latest broadcast message of each type. Each is replaced, never mutated."""
        self._rater = HumanRater(log.levels)
        space = robot.planner.space
        self.publish_message(
            "setup",
            levels=log.levels,
            silence=log.silence,
            period=log.period,
            speed=robot.speed,
            name=self.name,
            bounds=list(space.bounds.items()),
            specs=[_describe_parameter(robot, parameter_name) for parameter_name in space.names],
            defaults=robot.planner.read()[0].tolist(),
        )

    def publish_message(self, message_type: str, **fields: Any) -> None:
        """Broadcast a message to every page, including those that connect later."""
        self.latest_messages[message_type] = {"type": message_type, **fields}

    def get_frame(self, client: Hashable) -> Message:
        """Return the current ``frame`` message for ``client``."""
        robot = self.robot
        return robot.view | {
            "type": "frame",
            "mode": robot.controls.mode,
            "driving": robot.controls.driver == client,
            "problem": robot.problem,
            "signals": self.signals,
            "budget": self.budget,
            "driven": round(self.manual_seconds, 1),
        }

    def publish_ratings(self, signals: int, include_progress: bool = False) -> None:
        """Publish the recent ratings and, with ``include_progress``, the session's progress."""
        self.signals = signals
        self._publish_recent_ratings()
        if include_progress:
            self.publish_message("progress", **_compute_progress(self.log))

    def handle_message(self, client: Hashable, message: Message) -> Message | None:
        """Execute a client's request, and return any response once its changes are stored.

        Raises:
            InputError: If the request is malformed, or is invalid in the current mode.
        """
        controls = self.robot.controls
        message_types = ("here", "rate", "undo", "pause", "wheel", "steer", "skip", "compare")
        message_type = check_choice("type of message", message.get("type"), message_types)
        if message_type == "here" and not check_flag("visible", message.get("visible")):
            controls.mark_absent(client)
            return None
        controls.mark_present(client)
        if message_type in ("rate", "undo"):
            return self._store_request(message_type, message)
        if message_type == "pause":
            controls.set_paused(check_flag("paused", message.get("paused")))
        elif message_type == "wheel":
            controls.set_manual_control(client, check_flag("taken", message.get("taken")))
        elif message_type == "steer":
            throttle, turn = (check_number(x, message.get(x), -1, 1) for x in ("throttle", "turn"))
            controls.set_steering(client, throttle, turn)
        elif message_type == "skip":
            self.robot.skip()
        elif message_type == "compare" and self.run_comparison:
            controls.set_paused(True)
            return {"type": "comparison", **self.run_comparison()}
        return None

    def _store_request(self, message_type: str, message: Message) -> Message:
        try:
            value = self._add_press(message) if message_type == "rate" else self._undo_press()
        except OSError as error:
            self.failure = error
            self.robot.controls.set_paused(True)
            raise InputError(f"That was not saved. {error}.") from None
        self._publish_recent_ratings()
        return {"type": "saved" if message_type == "rate" else "undone", "value": value}

    def _add_press(self, message: Message) -> float:
        value = self._rater.check(message.get("value"))
        name = check_name(message.get("name", "")) or self.name
        source = check_choice("source", message.get("source", "script"), SOURCES)
        if self.robot.controls.mode != "teaching" or not self.is_accepting_ratings:
            raise InputError("Not counted: ratings count only while the robot drives by itself.")
        self.log.add_press(value, name, source)
        return value

    def _undo_press(self) -> float:
        if self.robot.controls.done:
            raise InputError("The session is over.")
        if (value := self.log.undo()) is None:
            raise InputError("There is no rating to undo.")
        self.has_revised_ratings = True
        return value

    def _publish_recent_ratings(self) -> None:
        log = self.log
        first_index = max(len(log) - _RECENT_PERIOD_COUNT, 0)
        active_presses_query = (
            "SELECT id, decision, value, name, source FROM presses WHERE NOT undone"
        )
        recent_presses = log.rows(f"{active_presses_query} AND decision >= ?", first_index)
        last_presses = log.rows(f"{active_presses_query} ORDER BY id DESC LIMIT 1")
        self.publish_message(
            "recent",
            ratings=[None if math.isnan(x) else x for x in log.ratings(first_index).tolist()],
            pressed=[row["decision"] - first_index for row in recent_presses],
            last=dict(last_presses[0]) if last_presses else None,
        )


def _describe_parameter(robot: LiveRobot, name: str) -> Message:
    """Return a parameter's label and role. One without a spec has its name and no role."""
    spec = robot.parameter_specs.get(name)
    return {"label": spec.label or name, "role": spec.role} if spec else {"label": name}


def _compute_progress(log: RatingLog) -> Message:
    """Return the mean rating and speed per bin of periods, and the latest episodes' results."""
    speeds = np.array([row[0] for row in log.rows("SELECT speed FROM decisions")], float)
    bin_size = max(10, -(-len(speeds) // _MAX_BIN_COUNT))

    def compute_bin_means(values: np.ndarray) -> list[float | None]:
        bins = (values[i : i + bin_size] for i in range(0, len(values), bin_size))
        finite_bins = (bin_values[np.isfinite(bin_values)] for bin_values in bins)
        return [
            round(float(bin_values.mean()), 3) if len(bin_values) else None
            for bin_values in finite_bins
        ]

    episodes = log.rows("SELECT outcome, seconds FROM decisions WHERE outcome ORDER BY number")
    return {
        "ratings": compute_bin_means(log.ratings()),
        "speeds": compute_bin_means(speeds),
        "trips": [tuple(episode) for episode in episodes[-_MAX_EPISODE_COUNT:]],
    }
