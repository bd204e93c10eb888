"""The command-line form of :class:`RosOptions`."""

from __future__ import annotations

from typing import Any, Mapping

from .checks import InputError
from .client import RosOptions

FLAGS = {
    "max_speed": (float, "M/S", "The top speed. [default: the robot's own]"),
    "max_turn_rate": (float, "RAD/S", "The top turn rate. [default: the robot's own]"),
    "allow": (list, "NAME=VALUE", "Extend another speed or acceleration limit; repeatable."),
    "move_base": (str, "NODE", "Which move_base, if there are several."),
    "scan": (str, "TOPIC", "The lidar. [default: the one that move_base reads]"),
    "odom": (str, "TOPIC", "The odometry. [default: the one that move_base reads]"),
    "plan": (str, "TOPIC", "The global plan. [default: move_base's]"),
    "base_frame": (str, "FRAME", "The robot's frame. [default: the local costmap's]"),
    "stale_after": (float, "SECONDS", "Restore after this long without sensors. [default: 1]"),
    "wait": (float, "SECONDS", "How long to wait for the robot at start-up. [default: 10]"),
}
"""The command-line options, with type, placeholder and help, for `apple` and for exports alike."""


def parse_flags(values: Mapping[str, Any]) -> RosOptions:
    """Return the options for parsed :data:`FLAGS`, among which ``None`` means omitted."""
    arguments = {name: value for name, value in values.items() if value is not None}
    try:
        pairs = (text.split("=") for text in arguments.get("allow", ()))
        arguments["allow"] = {name.strip(): float(value) for name, value in pairs}
    except ValueError:
        raise InputError("--allow takes NAME=VALUE, where VALUE is a number.") from None
    return RosOptions(**arguments)
