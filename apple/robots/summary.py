"""Descriptions of the simulated robot, and of how a policy's robot differs from it."""

import math

import numpy as np

from apple.parameters import ParameterSpace
from apple.planners.costmap.settings import LAYER_PARAMETERS
from apple.robots.limits import find_limit_violations
from apple.robots.robot import Robot
from apple.robots.serialization import flatten_robot
from apple.runtime.parameter_spec import ROLE_UNITS

_IGNORED_KEYS = (
    *("Imperfections.", "Robot.source", "Robot.caveats", "Robot.inflation_layers", "Robot.custom"),
    *("Robot.controller", "Robot.unsimulated_controller"),
    *("MoveBase.planner_frequency", "MoveBase.global_update_frequency"),
)
"""Robots that differ only in keys with these prefixes count as the same robot."""


class RobotWarning(UserWarning):
    """The simulation differs from the robot's files, or a policy was made for another robot."""


def describe_robot(robot: Robot, space: ParameterSpace | None = None) -> str:
    """Return what is simulated of a robot, its caveats, and the bounds in ``space``, as text."""
    stack = robot.move_base
    lidar = robot.lidar
    specs = robot.get_parameter_specs()
    length, width = np.ptp(stack.footprint, axis=0)
    local_inflation = [specs[name].default for name in LAYER_PARAMETERS]
    global_inflation = stack.get_global_inflation(specs).values()
    layers = ["the map"] * stack.static_map + ["the lidar"] * stack.global_obstacle_layer
    replan_rate = f"at {stack.planner_frequency:g} Hz" if stack.planner_frequency else "when needed"
    accelerations = ", ".join(
        f"{x.default:g} {ROLE_UNITS[x.role]}" for x in specs.values() if "acceleration" in x.role
    )
    rows = {
        "Footprint": f"{length:.3g} x {width:.3g} m, {len(stack.footprint)} corners, "
        f"padded by {stack.footprint_padding:g} m",
        "Limits": f"{robot.wheels.max_speed:g} m/s, {robot.wheels.max_turn_rate:g} rad/s"
        + (f"; {accelerations}" if accelerations else ""),
        "Local planner": f"{robot.planner.controller_name} at {stack.controller_frequency:g} Hz, "
        + robot.planner.describe_settings(stack),
        "Local costmap": f"{stack.local_width:g} x {stack.local_height:g} m in "
        f"{stack.local_resolution:g} m cells; {_format_inflation(*local_inflation)}; "
        f"marks to {stack.obstacle_range:g} m",
        "Global costmap": f"from {' and '.join(layers) or 'nothing'}; "
        f"{_format_inflation(*global_inflation)}; NavfnROS replans {replan_rate}",
        "Lidar": f"{lidar.beams} beams over {math.degrees(lidar.field_of_view):.0f} degrees, "
        f"{lidar.min_range:.3g} to {lidar.max_range:.3g} m, {lidar.offset:g} m ahead "
        "(not in move_base's files: save a scan beside them, or bind Lidar.*)",
    }
    if not robot.is_simulated:
        rows["Local planner"] = f"{robot.unsimulated_controller}, which is not simulated"
    if space is not None:
        ranges = (f"{name} {low:g} to {high:g}" for name, (low, high) in space.bounds.items())
        rows["Tuned within"] = ", ".join(ranges)
    lines = [f"Robot: {get_robot_name(robot)}", *(f"  {key:<15} {x}" for key, x in rows.items())]
    return "\n".join([*lines, *(f"Warning: {caveat}" for caveat in robot.caveats)])


def _format_inflation(radius: float, scaling: float) -> str:
    return f"inflation {radius:g} m, scaling {scaling:g}"


def get_robot_name(robot: Robot) -> str:
    """Return the robot's name for use in a sentence."""
    return robot.source or ("a custom robot" if robot.is_custom else "the built-in Jackal")


def find_robot_differences(robot: Robot, other: Robot) -> list[str]:
    """Return the stored keys of the settings in which two robots differ."""
    values = flatten_robot(robot)
    other_values = flatten_robot(other)
    return [
        key
        for key in values | other_values
        if values.get(key) != other_values.get(key) and not key.startswith(_IGNORED_KEYS)
    ]


def find_robot_mismatches(
    policy_name: str, space: ParameterSpace, policy_robot: Robot | None, robot: Robot
) -> list[str]:
    """Return warnings if a policy was made for another robot, or exceeds this robot's limits."""
    messages = []
    if policy_robot is not None and (keys := find_robot_differences(policy_robot, robot)):
        remainder = f" and {len(keys) - 3} more" if len(keys) > 3 else ""
        messages.append(
            f"{policy_name} was made for another robot ({get_robot_name(policy_robot)}), which "
            f"differs from this one ({get_robot_name(robot)}) in {', '.join(keys[:3])}{remainder}."
        )
    if violations := find_limit_violations(space, robot):
        messages.append(
            f"{policy_name} is held to the robot's limits. It would take {'; '.join(violations)}."
        )
    return messages
