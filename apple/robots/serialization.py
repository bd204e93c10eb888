"""A robot as plain values under stored keys such as ``Lidar.beams``, which are gin keys too."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from apple.files import check_schema
from apple.planners.batch_controller import BatchController
from apple.planners.controllers.trajectory_planner.settings import OPTION_KEYS, PlannerSettings
from apple.planners.stacks.move_base.settings import MoveBase
from apple.robots.robot import Imperfections, Lidar, Robot, Rules, Wheels
from apple.robots.scaling import fit_rules
from apple.robots.stored_controller import deserialize_controller, serialize_controller
from apple.runtime.checks import check_choice


class _Section(NamedTuple):
    """The stored keys that share a prefix."""

    attribute: str
    """The field of ``Robot`` that holds the object."""
    settings_class: type
    keys: tuple[str, ...]


_CONTROLLER_KEY = "Robot.planner"
"""A user's controller, which replaces the ``PlannerSettings`` section."""
_ROBOT_KEYS = (
    *("body", "outline", "height", "inflation_layers", "source", "caveats"),
    *("custom", "unsimulated_controller", "controller"),
)
_SECTIONS = {
    "Lidar": _Section(
        "lidar", Lidar, ("beams", "field_of_view", "min_range", "max_range", "offset", "height")
    ),
    "Wheels": _Section(
        "wheels", Wheels, ("max_speed", "max_turn_rate", "acceleration", "turn_acceleration")
    ),
    "Imperfections": _Section(
        "imperfections",
        Imperfections,
        (
            *("delay", "speed_lag", "turn_lag", "pivot", "skid", "costmap_age", "range_noise"),
            *("localisation_error", "spread"),
        ),
    ),
    "MoveBase": _Section(
        "move_base",
        MoveBase,
        (
            *("footprint", "footprint_padding", "controller_frequency", "planner_frequency"),
            *("local_update_frequency", "global_update_frequency", "local_width", "local_height"),
            *("local_resolution", "global_width", "global_height", "global_resolution"),
            *("static_map", "global_rolling_window", "global_obstacle_layer"),
            *("global_inflation_radius", "global_cost_scaling_factor", "inf_is_valid"),
            *("obstacle_range", "raytrace_range", *OPTION_KEYS),
            *("xy_goal_tolerance", "yaw_goal_tolerance", "planner_patience", "controller_patience"),
            *("oscillation_timeout", "oscillation_distance", "recovery_behavior_enabled"),
            *("clearing_rotation_allowed", "recovery_clears", "conservative_reset_dist"),
        ),
    ),
    # A controller's keys are its ROS parameter names.
    "PlannerSettings": _Section(
        "planner", PlannerSettings, tuple(x.name for x in PlannerSettings().get_parameter_specs())
    ),
}


def flatten_robot(robot: Robot) -> dict[str, Any]:
    """Return every value of a robot by its stored key."""
    values = {f"Robot.{key}": getattr(robot, key) for key in _ROBOT_KEYS}
    for prefix, section in _SECTIONS.items():
        settings = getattr(robot, section.attribute)
        if isinstance(settings, BatchController):
            values[_CONTROLLER_KEY] = serialize_controller(settings)
        else:
            values |= {f"{prefix}.{key}": getattr(settings, key) for key in section.keys}
    return values


def serialize_robot(robot: Robot) -> dict[str, Any]:
    """Return the values in which a robot differs from the built-in Jackal."""
    defaults = flatten_robot(Robot())
    values = flatten_robot(robot)
    changed = {key: x for key, x in values.items() if key not in defaults or x != defaults[key]}
    for spec in robot.planner.get_parameter_specs():
        if f"PlannerSettings.{spec.mirrors}" in changed:  # Or it would follow that value.
            changed[f"PlannerSettings.{spec.name}"] = spec.default
    return changed


def deserialize_robot(values: Mapping[str, Any]) -> Robot:
    """Undo :func:`serialize_robot`. An unknown key is an error."""
    known_keys = [*flatten_robot(Robot()), _CONTROLLER_KEY]
    arguments: dict[str, dict[str, Any]] = {prefix: {} for prefix in ("Robot", *_SECTIONS)}
    for key, value in check_schema("robot", values, dict).items():
        prefix, name = check_choice("robot setting", key, known_keys).split(".")
        arguments[prefix][name] = value
    parts = {x.attribute: x.settings_class(**arguments[prefix]) for prefix, x in _SECTIONS.items()}
    if _CONTROLLER_KEY in values:
        parts["planner"] = deserialize_controller(values[_CONTROLLER_KEY])
    return Robot(**arguments["Robot"] | parts)


def get_robot_bindings(robot: Robot) -> dict[str, Any]:
    """Return the gin values that configure a robot, whatever robot was configured before them."""
    bindings = flatten_robot(robot)
    if _CONTROLLER_KEY in bindings:
        bindings[_CONTROLLER_KEY] = robot.planner
    if robot.controller is None:  # The user's selection outlives a change of files.
        del bindings["Robot.controller"]
    if not robot.is_custom:  # Each command chooses the built-in robot's imperfections and rules.
        return {key: x for key, x in bindings.items() if not key.startswith("Imperfections.")}
    rules = attrs.asdict(fit_rules(robot)).items()
    return bindings | {f"Rules.{key}": x for key, x in rules if x != getattr(Rules(), key)}
