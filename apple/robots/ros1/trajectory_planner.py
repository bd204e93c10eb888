"""How TrajectoryPlannerROS 1.17 reads its parameters, and which of them are simulated."""

import math
from typing import Any

from apple.planners.controllers.trajectory_planner.settings import (
    UNSIMULATED_FLAGS,
    PlannerSettings,
)
from apple.robots.ros1.other_controllers import MotionLimits
from apple.robots.ros1.parameter_server import ParameterServer
from apple.runtime.checks import InputError

NAMESPACE = PlannerSettings().controller_name
_DEPRECATED_NAMES = {"path_distance_bias": "pdist_scale", "goal_distance_bias": "gdist_scale"}
_DEFAULTS = {
    "max_vel_x": 0.55,
    "min_vel_x": 0.0,
    "max_vel_theta": 1.0,
    "min_vel_theta": -1.0,
    "min_in_place_vel_theta": 0.4,
    "acc_lim_x": 2.5,
    "acc_lim_theta": 3.2,
    "escape_vel": -0.1,
    "vx_samples": 20,
    "vtheta_samples": 20,
    "sim_time": 1.7,
    "sim_granularity": 0.025,
    "angular_sim_granularity": 0.025,
    "occdist_scale": 0.01,
    "path_distance_bias": 0.6,
    "goal_distance_bias": 0.8,
    "heading_lookahead": 0.325,
    "oscillation_reset_dist": 0.05,
    "escape_reset_dist": 0.1,
    "escape_reset_theta": math.pi / 2,
}
"""The dynamic_reconfigure server's, which at start-up replace the values that the planner read
itself. That also cancels deprecated names such as ``backup_vel``."""
KNOWN_NAMES = (
    *(*_DEFAULTS, *_DEPRECATED_NAMES.values(), *UNSIMULATED_FLAGS),
    *("xy_goal_tolerance", "yaw_goal_tolerance", "dwa", "meter_scoring", "controller_frequency"),
    *("latch_xy_goal_tolerance", "prune_plan", "heading_scoring_timestep", "restore_defaults"),
    *("acc_lim_y", "y_vels", "publish_cost_grid_pc", "global_frame_id", "stop_time_buffer"),
)
"""Every name that the planner reads."""


def read_parameters(server: ParameterServer, limits: MotionLimits | None) -> dict[str, Any]:
    """Return the planner's arguments of ``PlannerSettings``, within another controller's limits."""
    specs = {spec.name: spec for spec in PlannerSettings().get_parameter_specs()}
    values: dict[str, Any] = {}
    for name, default in _DEFAULTS.items():
        keys = (f"{NAMESPACE}/{x}" for x in (name, _DEPRECATED_NAMES.get(name)) if x)
        low, high = specs[name].bounds
        value = server.get_number(*keys, default=default, low=low, high=high)
        values[name] = math.floor(value + 0.5) if specs[name].role == "count" else value
    if limits is None:
        _warn_of_unsimulated_settings(server)
    else:
        values |= {
            "max_vel_x": limits.speed,
            "min_vel_x": min(values["min_vel_x"], limits.speed),
            "max_vel_theta": limits.turn_rate,
            "min_vel_theta": -limits.turn_rate,
            "min_in_place_vel_theta": min(values["min_in_place_vel_theta"], limits.turn_rate),
            "escape_vel": max(min(values["escape_vel"], 0), -limits.reverse_speed, -limits.speed)
            + 0.0,
            "acc_lim_x": limits.acceleration,
            "acc_lim_theta": limits.angular_acceleration,
        }
    names = ("max_vel_x", "max_vel_theta", "acc_lim_x", "acc_lim_theta")
    if min(values[name] for name in names) <= 0:
        raise InputError(f"{', '.join(names[:-1])} and {names[-1]} must be above 0.")
    return values


def read_options(server: ParameterServer, controller_frequency: float) -> dict[str, Any]:
    """Return the planner's arguments of ``MoveBase``, given move_base's control rate in Hz."""
    uses_dynamic_window = server.get_flag(f"{NAMESPACE}/dwa", default=False)
    own_rate = server.get_number(f"{NAMESPACE}/controller_frequency", default=controller_frequency)
    if uses_dynamic_window and own_rate != controller_frequency:
        simulated = f"move_base's {controller_frequency:g}"
        server.add_caveat(_format_override("controller_frequency", f"{own_rate:g}", simulated))
    return {"dwa": uses_dynamic_window}


def _warn_of_unsimulated_settings(server: ParameterServer) -> None:
    for name in UNSIMULATED_FLAGS:
        is_holonomic_flag = name == "holonomic_robot"
        if server.get_flag(f"{NAMESPACE}/{name}", default=is_holonomic_flag):
            value = "true" if server.find_setting(f"{NAMESPACE}/{name}") else "true by default"
            reason = " Driving sideways is not simulated." if is_holonomic_flag else ""
            server.add_caveat(_format_override(name, value, "false") + reason)
    for name, simulated in (("prune_plan", True), ("latch_xy_goal_tolerance", False)):
        if server.get_flag(f"{NAMESPACE}/{name}", default=simulated) != simulated:
            server.add_caveat(f"{NAMESPACE}/{name}: {str(not simulated).lower()} is not simulated.")
    if not server.get_flag(f"{NAMESPACE}/meter_scoring", default=False):
        server.add_caveat(
            "meter_scoring is off in the files but simulated as on: move_base 1.17 never applies "
            "that setting, and ordinarily starts with it on."
        )


def _format_override(name: str, value: str, simulated: str) -> str:
    return f"{NAMESPACE}/{name} is {value}, but is {simulated} in simulation and in the tuned YAML."
