"""TrajectoryPlannerROS's configuration. The defaults are the BARN benchmark's for a Jackal."""

import math
from typing import Any

import attrs
import numpy as np

from apple.fields import define_flag
from apple.paper_presets import PAPER_BOUNDS
from apple.planners.controller import (
    Controller,
    ControllerBackend,
    collect_field_specs,
    define_parameter,
    define_shared_parameter,
)
from apple.planners.costmap.settings import COST_SCALING_FACTOR, INFLATION_RADIUS
from apple.runtime.parameter_spec import ParameterSpec
lazy from apple.planners.controllers.trajectory_planner.backend import TrajectoryPlannerBackend

MAX_SAMPLES = 300
UNSIMULATED_FLAGS = ("holonomic_robot", "heading_scoring", "simple_attractor")
"""The real planner's flags that are simulated only as false."""
OPTION_KEYS = ("dwa", "meter_scoring")
"""The stored keys of :class:`TrajectoryPlannerOptions`."""


@attrs.frozen(kw_only=True)
class TrajectoryPlannerOptions:
    """The options that TrajectoryPlannerROS reads once. Users set them on ``MoveBase``."""

    dwa: bool = define_flag(True)
    """Sample the speeds reachable in one control cycle; otherwise, in ``sim_time``."""
    meter_scoring: bool = define_flag(True)
    """Measure path and goal distances in metres; otherwise, in cells."""


@attrs.frozen(kw_only=True)
class PlannerSettings(Controller):
    """The parameters that the real node changes at run time. A policy can tune any of them.

    All belong to TrajectoryPlannerROS but the last two, which go to both inflation layers.
    Units are metres, seconds and radians.
    """

    max_vel_x: float = define_parameter(
        "linear_speed", 0.5, 0.0, 20.0, label="Top speed", is_speed_limit=True
    )
    min_vel_x: float = define_parameter("linear_speed", 0.1, 0.0, 20.0, label="Slowest creep")
    max_vel_theta: float = define_parameter(
        "angular_speed",
        1.57,
        0.0,
        20.0,
        label="Fastest turn",
        ros_aliases=("max_rot_vel",),
        is_speed_limit=True,
    )
    min_vel_theta: float = define_parameter(
        "angular_speed", -1.57, -20.0, 0.0, mirrors="max_vel_theta"
    )
    min_in_place_vel_theta: float = define_parameter(
        "angular_speed", 0.314, 0.0, 20.0, label="Slowest spin"
    )
    acc_lim_x: float = define_parameter("acceleration", 10.0, 0.0, 20.0)
    acc_lim_theta: float = define_parameter(
        "angular_acceleration", 20.0, 0.0, 20.0, ros_aliases=("acc_lim_th",)
    )
    escape_vel: float = define_parameter(
        "linear_speed", -0.5, -2.0, 2.0, label="Backing out", scaling="own_value"
    )
    vx_samples: int = define_parameter("count", 6, 1, MAX_SAMPLES, label="Speeds it tries")
    vtheta_samples: int = define_parameter(
        "count", 20, 1, MAX_SAMPLES, label="Turns it tries", ros_aliases=("vth_samples",)
    )
    sim_time: float = define_parameter("duration", 2.0, 0.01, 10.0, label="Looking ahead")
    sim_granularity: float = define_parameter(
        "length", 0.02, 0.001, 5.0, label="Checks a move every", scaling="rollout_length"
    )
    angular_sim_granularity: float = define_parameter(
        "angle", 0.02, 0.001, math.pi / 2, label="Checks a turn every", scaling="rollout_angle"
    )
    occdist_scale: float = define_parameter(
        "weight", 0.1, 0.0, 5.0, label="Fear of obstacles", scaling="obstacle_weight"
    )
    path_distance_bias: float = define_parameter(
        "weight", 0.75, 0.0, 5.0, label="Sticking to the plan", ros_aliases=("pdist_scale",)
    )
    goal_distance_bias: float = define_parameter(
        "weight", 1.0, 0.0, 5.0, label="Pull of the goal", ros_aliases=("gdist_scale",)
    )
    heading_lookahead: float = define_parameter("length", 0.325, 0.0, 5.0, label="Aiming ahead")
    oscillation_reset_dist: float = define_parameter("length", 0.05, 0.0, 5.0)
    escape_reset_dist: float = define_parameter("length", 0.1, 0.0, 5.0, label="Shortest back-out")
    escape_reset_theta: float = define_parameter("angle", 0.1, 0.0, 5.0)
    inflation_radius: float = define_shared_parameter(INFLATION_RADIUS)
    cost_scaling_factor: float = define_shared_parameter(COST_SCALING_FACTOR)

    @property
    def controller_name(self) -> str:
        """The plugin's class name."""
        return "TrajectoryPlannerROS"

    @property
    def plugin_name(self) -> str:
        """The value of move_base's ``base_local_planner``."""
        return f"base_local_planner/{self.controller_name}"

    def get_simulated_conditions(self, stack: Any) -> dict[str, Any]:
        """Return the plugin's other settings that a tuned file must fix.

        :meta private:
        """
        names = ("xy_goal_tolerance", "yaw_goal_tolerance", *OPTION_KEYS, "controller_frequency")
        return {x: getattr(stack, x) for x in names} | dict.fromkeys(UNSIMULATED_FLAGS, False)

    def get_fixed_ros_parameters(self, stack: Any) -> dict[str, Any]:
        """Return the plugin's reconfigurable parameters that are simulated as constants.

        :meta private:
        """
        return dict.fromkeys(UNSIMULATED_FLAGS, False) | {
            "dwa": stack.dwa,
            "acc_lim_y": 2.5,
            "heading_scoring_timestep": 0.8,
            "y_vels": "-0.3,-0.1,0.1,-0.3",
            "restore_defaults": False,
        }

    def get_distance_unit(self, stack: Any) -> float:
        """Return the metres per unit of distance in trajectory costs.

        :meta private:
        """
        return 1.0 if stack.meter_scoring else stack.local_resolution

    def describe_settings(self, stack: Any) -> str:
        """Return the main settings, for a robot's summary.

        :meta private:
        """
        return (
            f"{self.min_vel_x:g} to {self.max_vel_x:g} m/s, {self.vx_samples} x "
            f"{self.vtheta_samples} samples of {self.sim_time:g} s, "
            f"dwa {'on' if stack.dwa else 'off'}; weights: path {self.path_distance_bias:g}, "
            f"goal {self.goal_distance_bias:g}, obstacles {self.occdist_scale:g}"
        )

    def get_parameter_specs(self) -> tuple[ParameterSpec, ...]:
        """Return a spec for each field, whose ``default`` is the field's value."""
        return collect_field_specs(self)

    def get_default_bounds(self) -> dict[str, tuple[float, float]]:
        """Return the bounds of the APPLE paper's eight parameters."""
        return dict(PAPER_BOUNDS)

    def create_backend(self, stack: Any, parameters: np.ndarray) -> ControllerBackend:
        """Return the state for one simulator.

        :meta private:
        """
        return TrajectoryPlannerBackend(stack, parameters)
