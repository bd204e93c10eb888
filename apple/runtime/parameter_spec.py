"""The description of one tunable parameter."""

from __future__ import annotations

from typing import NamedTuple

ROLE_UNITS = {
    "linear_speed": "m/s",
    "angular_speed": "rad/s",
    "acceleration": "m/s^2",
    "angular_acceleration": "rad/s^2",
    "length": "m",
    "angle": "rad",
    "duration": "s",
    "weight": "",
    "count": "",
}
"""The roles that a parameter can have, and their units."""


class ParameterSpec(NamedTuple):
    """One parameter of a navigation stack.

    Safety limits, preset fitting, tuned files and the teaching page's labels derive from it.
    """

    name: str
    """The name in parameter spaces, policies and the controller's configuration files."""
    role: str
    """The quantity, one of ``linear_speed``, ``angular_speed``, ``acceleration``,
    ``angular_acceleration``, ``length``, ``angle``, ``duration``, ``weight`` or ``count``. A count
    is an integer. Speeds and accelerations are held to the robot's limits."""
    bounds: tuple[float, float]
    """The lowest and highest value that the controller accepts."""
    default: float
    """The value until a policy sets another."""
    is_dynamic: bool = True
    """Whether a change applies while driving. If not, it applies only at an episode's start."""
    owner: str = "controller"
    """The component that reads it, either ``controller`` or the costmaps' ``inflation`` layers."""
    label: str = ""
    """The name shown on the teaching page; by default, ``name``."""
    ros_aliases: tuple[str, ...] = ()
    """Its names in other ROS releases."""
    mirrors: str = ""
    """The parameter whose negated value it takes, unless it is set itself."""
    is_speed_limit: bool = False
    """Whether it is the upper limit of the forward speed or of the turn rate."""
    scaling: str = ""
    """How :func:`~apple.fit_space` scales its bounds to another robot; by default, by its role."""
