"""move_base's configuration. The defaults are the BARN benchmark's for a Jackal."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from apple.fields import define_field, define_flag, define_number, define_rows
from apple.planners.controllers.trajectory_planner.settings import TrajectoryPlannerOptions
from apple.planners.costmap.settings import (
    COST_SCALING_FACTOR,
    INFLATION_RADIUS,
    LAYER_PARAMETERS,
    MAX_EDGE_CELLS,
)
from apple.runtime.checks import FloatArray, InputError, check_number
from apple.runtime.parameter_spec import ParameterSpec
from apple.runtime.transforms import compute_inscribed_radius
from apple.worlds.occupancy import MAX_MAP_CELLS

RATES = frozendict(fast=(1.0, 1.0), barn=(20.0, 10.0))
"""Hertz of the global planner and of the global costmap."""


def _define_global_override(spec: ParameterSpec) -> Any:
    """Return a field for ``None``, or the global costmap's own value of an inflation parameter."""
    return define_field(
        lambda name, x: x if x is None else check_number(name, x, *spec.bounds), None
    )


@attrs.frozen(kw_only=True)
class MoveBase(TrajectoryPlannerOptions):
    """The settings of move_base and its costmaps that stay fixed while it runs (m, s, rad, Hz)."""

    footprint: tuple[tuple[float, ...], ...] = define_rows(
        2, ((-0.21, -0.165), (-0.21, 0.165), (0.21, 0.165), (0.21, -0.165))
    )
    """Corners in the robot's frame, x forward."""
    footprint_padding: float = define_number(0.1, 0.0, 2.0)
    controller_frequency: float = define_number(20.0, 1.0, 100.0)
    planner_frequency: float = define_number(RATES["fast"][0], 0.0, 100.0)
    """Zero plans only for a new goal and after a failed control cycle."""
    local_update_frequency: float = define_number(20.0, 0.01, 100.0)
    global_update_frequency: float = define_number(RATES["fast"][1], 0.01, 100.0)
    local_width: float = define_number(10.0, 0.5)
    local_height: float = define_number(10.0, 0.5)
    local_resolution: float = define_number(0.05, 0.005, 1.0)
    global_width: float = define_number(40.0, 0.5)
    """The global costmap is centred on the start. In a world with a map, it covers the map."""
    global_height: float = define_number(40.0, 0.5)
    global_resolution: float = define_number(0.05, 0.005, 1.0)
    static_map: bool = define_flag(True)
    """Whether the global costmap takes a world's map, on which the robot is then localised."""
    global_rolling_window: bool = define_flag(False)
    """Whether the global costmap follows the robot, where it has no map."""
    global_obstacle_layer: bool = define_flag(True)
    """Whether scans mark the global costmap."""
    global_inflation_radius: float | None = _define_global_override(INFLATION_RADIUS)
    """The global costmap's own value, until a policy sets ``inflation_radius`` for both."""
    global_cost_scaling_factor: float | None = _define_global_override(COST_SCALING_FACTOR)
    inf_is_valid: bool = define_flag(False)
    """Whether a beam with no return clears the costmaps."""
    obstacle_range: float = define_number(2.5, 0.0, 100.0)
    raytrace_range: float = define_number(3.0, 0.0, 100.0)
    xy_goal_tolerance: float = define_number(0.25)
    yaw_goal_tolerance: float = define_number(0.157)
    planner_patience: float = define_number(5.0)
    controller_patience: float = define_number(15.0)
    oscillation_timeout: float = define_number(0.0)
    oscillation_distance: float = define_number(0.5)
    recovery_behavior_enabled: bool = define_flag(True)
    clearing_rotation_allowed: bool = define_flag(True)
    recovery_clears: bool = define_flag(False)
    """Whether the clearing recoveries find the obstacle layer. Under BARN's names they do not."""
    conservative_reset_dist: float = define_number(3.0)

    def __attrs_post_init__(self) -> None:
        if len(self.footprint) < 3:
            raise InputError("MoveBase.footprint needs at least 3 corners.")
        for name in ("local", "global"):
            if not 8 <= min(self.cells(name)) <= max(self.cells(name)) <= MAX_MAP_CELLS:
                raise InputError(
                    f"The {name} costmap would have {self.cells(name)} cells; each side takes 8 to "
                    f"{MAX_MAP_CELLS}. Change MoveBase.{name}_resolution, _width or _height."
                )
        self.longest_edge(self.global_resolution)

    def get_global_inflation(self, specs: Mapping[str, ParameterSpec]) -> dict[str, float]:
        """Return the global costmap's inflation parameters, given the robot's specs.

        :meta private:
        """
        overrides = {name: getattr(self, f"global_{name}") for name in LAYER_PARAMETERS}
        return {name: specs[name].default if x is None else x for name, x in overrides.items()}

    def cells(self, costmap: str) -> tuple[int, int]:
        """Return the columns and rows of the ``"local"`` or ``"global"`` costmap."""
        width, height, resolution = (
            getattr(self, f"{costmap}_{key}") for key in ("width", "height", "resolution")
        )
        return int(width / resolution), int(height / resolution)

    @property
    def padded_footprint(self) -> FloatArray:
        """The corners that the planners use, shape ``(n, 2)``, rounded as ROS's messages do."""
        corners = np.array(self.footprint, dtype=np.float32)
        padding = np.sign(corners) * np.float32(self.footprint_padding)
        return (corners + padding).astype(np.float64)

    def longest_edge(self, global_resolution: float) -> int:
        """Return the most cells that an edge of the footprint can span along one axis."""
        edges = np.roll(self.padded_footprint, -1, axis=0) - self.padded_footprint
        resolution = min(self.local_resolution, global_resolution)
        cell_count = int(np.linalg.norm(edges, axis=1).max() / resolution + 1.001)
        if cell_count > MAX_EDGE_CELLS:
            raise InputError(
                f"An edge of MoveBase.footprint is over {MAX_EDGE_CELLS} cells long. "
                "Give it in metres, or use coarser maps and costmaps."
            )
        return cell_count

    @property
    def inscribed_radius(self) -> float:
        """The distance from the robot's centre to the nearest edge of the padded footprint."""
        return compute_inscribed_radius(self.padded_footprint)
