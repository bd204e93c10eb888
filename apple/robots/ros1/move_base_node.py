"""How move_base 1.17 reads its own parameters and selects its controller."""

import re
from typing import Any

from apple.robots.ros1.other_controllers import LIMIT_NAMES
from apple.robots.ros1.parameter_server import DEFAULT_CONTROLLER, ParameterServer

_NODE_DEFAULTS = {
    "controller_frequency": 20.0,
    "planner_frequency": 0.0,
    "planner_patience": 5.0,
    "controller_patience": 15.0,
    "oscillation_timeout": 0.0,
    "oscillation_distance": 0.5,
    "conservative_reset_dist": 3.0,
}
_ADAPTER = "LocalPlannerAdapter"
"""nav_core_adapter's plugin, which loads the controller that its ``planner_name`` names."""


def find_controller_name(server: ParameterServer) -> str:
    """Return the namespace of the controller that the robot runs, and add caveats about it."""
    selected = _get_class_name(server.get_text("base_local_planner"))
    if selected == _ADAPTER or (not selected and _ADAPTER in server.list_children()):
        plugin = server.get_text(f"{_ADAPTER}/planner_name", default="DWBLocalPlanner")
        selected = _get_class_name(plugin)
    is_default_configured = DEFAULT_CONTROLLER in server.list_children()
    others = [
        namespace
        for namespace in server.list_children()
        if namespace != DEFAULT_CONTROLLER
        and {*server.list_children(namespace)} & {*LIMIT_NAMES["speed"]}
    ]
    # Launch files often select the controller, so a directory may select none and configure one.
    name = selected or (others[0] if others and not is_default_configured else DEFAULT_CONTROLLER)
    if name != DEFAULT_CONTROLLER:
        server.add_caveat(
            f"The controller {name} is not simulated. With --controller trajectory_planner, "
            f"{DEFAULT_CONTROLLER} is simulated in its place, within its limits: `default` is then "
            f"not how your robot drives today, and the tuned YAML selects {DEFAULT_CONTROLLER}."
        )
    elif others:
        reason = "base_local_planner names it" if selected else "it is move_base's default"
        ambiguity = (
            " If your launch file selects that, `default` is not how your robot drives today; "
            f"the tuned YAML selects {name}."
        )
        server.add_caveat(
            f"{name} is used, as {reason}. The files configure {' and '.join(others)} too, which "
            f"is not simulated.{'' if selected else ambiguity}"
        )
    elif not is_default_configured:
        server.add_caveat(f"The files configure no local planner, so {name} has its defaults.")
    return name


def read_goal_tolerances(server: ParameterServer, controller_name: str) -> dict[str, Any]:
    """Return the controller's goal tolerances, as arguments of :class:`~apple.MoveBase`."""
    return {
        name: server.get_number(
            f"{controller_name}/{name}", f"{DEFAULT_CONTROLLER}/{name}", default=default
        )
        for name, default in (("xy_goal_tolerance", 0.1), ("yaw_goal_tolerance", 0.05))
    }


def read_node_settings(server: ParameterServer, obstacle_layer: str) -> dict[str, Any]:
    """Return the arguments of :class:`~apple.MoveBase` that are the node's own parameters."""
    values: dict[str, Any] = {
        key: server.get_number(key, default=default) for key, default in _NODE_DEFAULTS.items()
    }
    for key in ("recovery_behavior_enabled", "clearing_rotation_allowed"):
        values[key] = server.get_flag(key, default=True)
    recoveries = server.get_plugins("recovery_behaviors")
    if recoveries is not None and values["recovery_behavior_enabled"]:
        class_names = [_get_class_name(plugin_type) for _, plugin_type in recoveries]
        values["recovery_behavior_enabled"] = bool(recoveries)
        values["clearing_rotation_allowed"] = "RotateRecovery" in class_names
        if recoveries:
            names = ", ".join(name for name, _ in recoveries)
            server.add_caveat(
                f"recovery_behaviors ({names}) are simulated as move_base's default ones."
            )
    first_recovery = recoveries[0][0] if recoveries else "conservative_reset"
    layers_key = f"{first_recovery}/layer_names"
    cleared_layers = server.get_typed_value(list, "a list of names", [layers_key], ["obstacles"])
    values["recovery_clears"] = obstacle_layer in cleared_layers

    planner = _get_class_name(server.get_text("base_global_planner", default="NavfnROS"))
    if planner != "NavfnROS":
        server.add_caveat(f"The global planner {planner} is not simulated; NavfnROS replaces it.")
    if server.get_number("max_planning_retries", default=-1, low=-1) >= 0:
        server.add_caveat(
            "max_planning_retries is not simulated; planner_patience alone ends planning."
        )
    return values


def _get_class_name(plugin_type: str) -> str:
    """Return the namespace of a plugin such as ``navfn/NavfnROS``."""
    return re.split("[/:]", plugin_type.strip())[-1]
