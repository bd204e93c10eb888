"""move_base's state for the robots of one simulator, and the operations on it between cycles."""

from collections.abc import Mapping, Sequence

import numpy as np

from apple.kernels.beams import LidarGeometry
from apple.kernels.jit import Array, Record
from apple.kernels.memory import create_record
from apple.planners.costmap.footprint import Footprint
from apple.planners.costmap.inflation_layer import InflatedGrid
from apple.planners.costmap.obstacle_layer import MAX_LETHAL_CELLS, RaytraceWorkspace
from apple.planners.costmap.settings import LAYER_PARAMETERS, MAX_INFLATION_CELLS
from apple.planners.navfn import PotentialField
from apple.planners.plans import transform_plans
from apple.planners.stacks.move_base.buffers import (
    ABORTED,
    ARRIVED,
    CONFIG,
    CONTROLLING,
    STATE,
    MoveBaseBuffers,
)
from apple.planners.stacks.move_base.costmap_layouts import CostmapLayouts, create_configured_layout
from apple.planners.stacks.move_base.kernels import render_local_costmaps
from apple.planners.stacks.move_base.settings import MoveBase
from apple.records import GoalStatus
from apple.runtime.checks import BoolArray, FloatArray, IntArray
from apple.runtime.parameter_spec import ParameterSpec
from apple.worlds.world import World

_DEFAULT_RECOVERY_TURN_RATE = 1.0
"""RotateRecovery's, in rad/s, for a controller without a turn rate limit."""
_COSTMAPS = ("local_costmap", "global_costmap")


class MoveBaseBackend:
    """The costmaps, global plan and navigation state of each robot.

    Args:
        settings: The configuration.
        specs: The robot's parameters, which give the initial inflation and the turn rate limit.
        worlds: The worlds that episodes may use.
        robot_count: The batch size.
    """

    def __init__(
        self,
        settings: MoveBase,
        specs: Mapping[str, ParameterSpec],
        worlds: Sequence[World],
        robot_count: int,
    ) -> None:
        self.layouts = CostmapLayouts(worlds, settings)
        self.local_layout = create_configured_layout(settings, "local")
        global_layouts = self.layouts.get_all()
        self.global_resolution = min(float(layout["resolution"]) for layout in global_layouts)
        self.max_inflation_radius = MAX_INFLATION_CELLS * min(
            settings.local_resolution, self.global_resolution
        )
        self._footprint = Footprint.build(
            settings.padded_footprint,
            settings.inscribed_radius,
            settings.longest_edge(self.global_resolution),
            self.local_layout,
        )
        turn_limits = (x for x in specs.values() if x.is_speed_limit and x.role == "angular_speed")
        self._config = create_record(
            CONFIG,
            settings,
            period=1 / settings.controller_frequency,
            recovery_turn_rate=next((x.default for x in turn_limits), _DEFAULT_RECOVERY_TURN_RATE),
            update_range=max(
                settings.obstacle_range, settings.raytrace_range, self._footprint.radius
            ),
        )
        self.global_inflation = settings.get_global_inflation(specs)
        """The global costmap's initial inflation parameters."""
        for name in LAYER_PARAMETERS:
            self.local_layout[name] = specs[name].default
        self._initial_state = create_record(STATE, local_costmap=self.local_layout)
        self._initial_state["navigation"]["planned_cell"] = -1
        self.state = np.full(robot_count, self._initial_state)
        self._local_lethal_cells = _allocate_lethal_cells(robot_count, [self.local_layout])
        self._global_lethal_cells = _allocate_lethal_cells(robot_count, global_layouts)
        plan_capacity = max(layout["max_path_points"] for layout in global_layouts) + 1
        self._plans = np.zeros((robot_count, plan_capacity, 2))

    def create_buffers(self, lidar: LidarGeometry) -> MoveBaseBuffers:
        """Return the shared state with new workspaces, for one thread."""
        global_layouts = self.layouts.get_all()
        return MoveBaseBuffers(
            self._config,
            self._footprint,
            self.layouts.static_layers,
            self.state,
            self._local_lethal_cells,
            self._global_lethal_cells,
            self._plans,
            RaytraceWorkspace.build(lidar, [self.local_layout, *global_layouts]),
            InflatedGrid.build([self.local_layout]),
            InflatedGrid.build(global_layouts),
            PotentialField.build(global_layouts),
        )

    def reset_robot(self, robot_index: int, world: World, odom_origin: Sequence[float]) -> None:
        """Start planning with empty costmaps, given odom's origin in the world frame."""
        self.state[robot_index] = self._initial_state
        metadata = self.layouts.create_metadata(world, odom_origin)
        for name, value in self.global_inflation.items():
            metadata[name] = value
        self.state["global_costmap"][robot_index] = metadata

    def set_inflation(self, name: str, values: FloatArray) -> None:
        """Set an inflation parameter on both costmaps of every robot."""
        for costmap in _COSTMAPS:
            self.state[costmap][name] = values

    def clear_costmaps(self, robot_index: int) -> None:
        """Remove every sensed obstacle."""
        for costmap in _COSTMAPS:
            metadata = self.state[costmap][robot_index]
            metadata["lethal_count"] = metadata["distant_count"] = 0

    def start_goal(self, robot_index: int, time: float) -> None:
        """Discard the plan and start planning, with the timeouts counted from ``time``."""
        self.state["navigation"][robot_index] = self._initial_state["navigation"]
        for name in ("last_plan_time", "last_control_time", "last_progress_time"):
            self.state["navigation"][name][robot_index] = time

    def cancel_goal(self, robot_index: int) -> None:
        """Discard the plan and stop navigating."""
        self.start_goal(robot_index, 0.0)
        self.state["navigation"]["mode"][robot_index] = ABORTED

    def get_goal_status(self, robot_index: int) -> GoalStatus:
        """Return the status that the action server would report."""
        statuses = {ARRIVED: GoalStatus.REACHED, ABORTED: GoalStatus.ABORTED}
        return statuses.get(self.state["navigation"]["mode"][robot_index], GoalStatus.ACTIVE)

    def get_failure_counts(self, robot_index: int) -> tuple[int, int]:
        """Return the episode's numbers of failed control cycles and of recoveries."""
        return self.state[["failed_cycle_count", "recovery_count"]][robot_index].item()

    def get_controlling_mask(self) -> BoolArray:
        """Return which robots run their controller in the cycle that has been prepared."""
        return self.state["navigation"]["mode"] == CONTROLLING

    def resume_control(self) -> None:
        """Make every robot run its controller, cancelling any recovery."""
        self.state["navigation"]["mode"] = CONTROLLING

    def get_plan(self, robot_index: int, is_pruned: bool = False) -> FloatArray:
        """Return a global plan in odom: all of it, or without the points already passed."""
        plan_info = self.state["navigation"]["plan_info"][robot_index]
        start = plan_info["start"] if is_pruned else 0
        return self._plans[robot_index, start : plan_info["end"]].copy()

    def set_plan(self, plan: FloatArray) -> None:
        """Give every robot this global plan in odom, truncated to the capacity."""
        plan = plan[: self._plans.shape[1]]
        self._plans[:, : len(plan)] = plan
        plan_info = self.state["navigation"]["plan_info"]
        plan_info["start"], plan_info["end"] = 0, len(plan)

    def get_local_plans(self, poses: Array, point_count: int) -> FloatArray:
        """Return each plan in the frame of its ``POSE``, from the point nearest to it on."""
        plans = np.zeros((len(poses), point_count, 2))
        point_counts = self.state["navigation"]["plan_info"]["end"].copy()
        transform_plans(poses.copy(), self._plans, point_counts, plans)
        return plans

    def get_costmap_origins(self) -> FloatArray:
        """Return each local costmap's origin in odom, shape ``(robot_count, 2)``."""
        metadata = self.state["local_costmap"]
        return np.column_stack([metadata["origin_x"], metadata["origin_y"]])

    def render_costmaps(self, buffers: MoveBaseBuffers) -> IntArray:
        """Return the inflated local costmaps, shape ``(robot_count, height, width)``."""
        shape = len(self.state), self.local_layout["height"], self.local_layout["width"]
        costs = np.empty(shape, np.uint8)
        render_local_costmaps(buffers, costs)
        return costs


def _allocate_lethal_cells(robot_count: int, layouts: Sequence[Record]) -> Array:
    cell_count = max(layout["width"] * layout["height"] for layout in layouts)
    return np.zeros((robot_count, min(cell_count, MAX_LETHAL_CELLS), 2), np.int16)
