"""What the robot-side code must know about a policy and the robot that it was made for."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

from .parameter_spec import ParameterSpec


class PolicyProfile(NamedTuple):
    """A policy's parameters, and its assumptions about the robot."""

    bounds: Mapping[str, tuple[float, float]]
    """The lowest and highest value that it requests, by name."""
    specs: Sequence[ParameterSpec]
    """The parameters of the robot that it was made for, including those that it does not set."""
    lidar_offset: float
    """Metres from the robot's centre forward to the lidar."""
    field_of_view: float
    """Radians, centred on the heading, that both its lidar and its encoder covered."""
    controller_name: str | None = None
    """The controller that its weights are for, if known."""
    required_controller_name: str | None = None
    """The only controller that it may run on, if there is one."""
    robot_name: str | None = None
    """The robot that it was made for, if known."""
    inscribed_radius: float | None = None
    """That robot's inscribed radius in metres."""
