"""The motion limits of a robot whose controller is not simulated."""

import math
from typing import NamedTuple

from apple.robots.ros1.parameter_server import ParameterServer


class MotionLimits(NamedTuple):
    """Magnitudes in metres, seconds and radians."""

    speed: float
    turn_rate: float
    acceleration: float
    angular_acceleration: float
    reverse_speed: float


LIMIT_NAMES = {
    "speed": ("max_vel_x", "max_vel_trans", "max_trans_vel", "max_vel_lin", "max_speed_xy"),
    "turn_rate": ("max_vel_theta", "max_rot_vel", "max_vel_th"),
    "acceleration": ("acc_lim_x", "max_acceleration", "max_translational_acceleration"),
    "angular_acceleration": ("acc_lim_theta", "acc_lim_th", "max_rotational_acceleration"),
}
"""What controllers call each limit. Where one has several, the lowest applies."""
_KNOWN_DEFAULTS: dict[str, dict[str, float]] = {
    "DWAPlannerROS": {
        "max_vel_x": 0.55,
        "max_vel_trans": 0.55,
        "max_vel_theta": 1.0,
        "acc_lim_x": 2.5,
        "acc_lim_theta": 3.2,
        "min_vel_x": 0.0,
    },
    "TebLocalPlannerROS": {
        "max_vel_x": 0.4,
        "max_vel_trans": 0.0,
        "max_vel_theta": 0.3,
        "acc_lim_x": 0.5,
        "acc_lim_theta": 0.5,
        "max_vel_x_backwards": 0.2,
    },
    "EBandPlannerROS": {
        "max_vel_lin": 0.75,
        "max_vel_th": 1.0,
        "max_acceleration": 0.5,
        "max_translational_acceleration": 0.5,
        "max_rotational_acceleration": 1.5,
    },
}
"""The only limits that each of these controllers reads, and their defaults. Zero is unset."""
_ASSUMED_LIMITS = MotionLimits(0.2, 0.3, 0.5, 0.5, 0.0)
"""Low values, for what the files of any other controller omit."""


def read_motion_limits(server: ParameterServer, controller_name: str) -> MotionLimits:
    """Return the limits that a controller enforces, and add a caveat for each assumption."""
    defaults = _KNOWN_DEFAULTS.get(controller_name)

    def read_values(name: str) -> list[float]:
        if defaults is None:  # Some controllers nest their limits in groups.
            keys = server.find_keys(controller_name, name)
            return [server.get_number(key, default=0, low=-20, high=20) for key in keys]
        key = f"{controller_name}/{name}"
        if name in defaults:
            return [server.get_number(key, default=defaults[name], low=-20, high=20)]
        return []

    limits = {}
    for quantity, names in LIMIT_NAMES.items():
        values = [value for name in names for value in read_values(name) if value > 0]
        limits[quantity] = min(values, default=getattr(_ASSUMED_LIMITS, quantity))
        ignored = [x for x in names if defaults and x not in defaults]
        for name in (x for x in ignored if server.find_setting(f"{controller_name}/{x}")):
            replacement = " and ".join(x for x in names if x in (defaults or ()))
            server.add_caveat(
                f"{controller_name} ignores {name} on Noetic, so the limit is "
                f"{limits[quantity]:g}. Set {replacement}."
            )
        if not values:
            server.add_caveat(
                f"The files give {controller_name} no {quantity.replace('_', ' ')} limit that is "
                f"understood, such as {names[0]}, so {limits[quantity]:g} is assumed."
            )
    reverse_speeds = [*read_values("max_vel_x_backwards"), *(-x for x in read_values("min_vel_x"))]
    if server.get_number(f"{controller_name}/max_vel_y", default=0, low=-math.inf):
        server.add_caveat(
            f"{controller_name}/max_vel_y makes the base holonomic; driving sideways is not "
            "simulated."
        )
    if server.get_number(f"{controller_name}/min_turning_radius", default=0):
        server.add_caveat(
            f"{controller_name}/min_turning_radius is not simulated: the robot turns in place."
        )
    return MotionLimits(**limits, reverse_speed=max(min(reverse_speeds, default=0.0), 0.0))
