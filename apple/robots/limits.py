"""The speeds and accelerations that a policy may request of a user's robot."""

from collections.abc import Mapping

import numpy as np

from apple.parameters import ParameterSpace
from apple.robots.robot import Robot
from apple.runtime.checks import InputError
from apple.runtime.parameter_spec import ParameterSpec
from apple.runtime.safety_limits import ACCELERATION_ROLES, SpeedLimit, compute_safe_range


def get_safe_ranges(robot: Robot) -> dict[str, tuple[float, float]]:
    """Return the range of each speed and acceleration, as ``apple deploy`` enforces it.

    A range ends at the robot's own value, unless its wheels were given other limits. The built-in
    Jackal has none.
    """
    if not robot.is_custom:
        return {}
    specs = robot.get_parameter_specs().values()
    ranges: dict[str, tuple[float, float]] = {}
    for role, wheel_limit in _get_wheel_limits(robot).items():
        ranges |= _get_speed_ranges([spec for spec in specs if spec.role == role], wheel_limit)
    ranges |= {x.name: compute_safe_range(x) for x in specs if x.role in ACCELERATION_ROLES}
    return ranges


def get_speed_limit(robot: Robot) -> float:
    """Return the highest forward speed in m/s that a policy can reach."""
    return _get_limit(robot, "linear_speed")


def get_turn_rate_limit(robot: Robot) -> float:
    """Return the highest turn rate in rad/s that a policy can reach."""
    return _get_limit(robot, "angular_speed")


def clip_to_limits(values: Mapping[str, float], robot: Robot) -> dict[str, float]:
    """Return parameter values, each within its safe range and the wheels' limits."""
    wheel_limits = _get_wheel_limits(robot)
    ranges = {
        name: (-wheel_limits[spec.role], wheel_limits[spec.role])
        for name, spec in robot.get_parameter_specs().items()
        if spec.role in wheel_limits
    }
    ranges |= get_safe_ranges(robot)
    return {
        name: min(max(value, ranges[name][0]), ranges[name][1]) if name in ranges else value
        for name, value in values.items()
    }


def find_limit_violations(space: ParameterSpace, robot: Robot) -> list[str]:
    """Return a phrase for each bound of ``space`` that exceeds the robot's limits."""
    return [
        f"{name} to {bound:g}, past the robot's {np.clip(bound, low, high):g}"
        for name, (low, high) in get_safe_ranges(robot).items()
        for bound in sorted({*space.bounds.get(name, ())}, reverse=True)[
            : 1 if low == 0 < high else 2
        ]
        if not low - 1e-9 <= bound <= high + 1e-9
    ]


def check_within_limits(space: ParameterSpace, robot: Robot) -> None:
    """Raise if a space exceeds a robot's limits."""
    if violations := find_limit_violations(space, robot):
        raise InputError(
            f"ParameterSpace.bounds takes {violations[0]}. Narrow them; or, if the robot can "
            "safely do more, raise Wheels.max_speed, Wheels.max_turn_rate or its own setting."
        )


def _get_wheel_limits(robot: Robot) -> dict[str, float]:
    return {"linear_speed": robot.wheels.max_speed, "angular_speed": robot.wheels.max_turn_rate}


def _get_limit(robot: Robot, role: str) -> float:
    ranges = get_safe_ranges(robot)
    for spec in robot.get_parameter_specs().values():
        if spec.role == role and spec.is_speed_limit and spec.name in ranges:
            return ranges[spec.name][1]
    return _get_wheel_limits(robot)[role]


def _get_speed_ranges(
    specs: list[ParameterSpec], wheel_limit: float
) -> dict[str, tuple[float, float]]:
    """Return the ranges of the parameters of one speed role."""
    is_limit_raised = wheel_limit > max((abs(spec.default) for spec in specs), default=0.0)
    own_limit = max((abs(spec.default) for spec in specs if spec.is_speed_limit), default=0.0)
    limit = SpeedLimit(wheel_limit if is_limit_raised else own_limit, wheel_limit, is_limit_raised)
    return {spec.name: compute_safe_range(spec, limit) for spec in specs}
