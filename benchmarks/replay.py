"""Single kernels run on given inputs, to compare them with recordings of the real stack."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from apple.kernels.geometry import POSE
from apple.kernels.jit import Array, Record, entry_kernel
from apple.kernels.memory import create_record, create_record_type
from apple.planners.controllers.trajectory_planner.search import find_best_command
from apple.planners.controllers.trajectory_planner.settings import PlannerSettings
from apple.planners.costmap.footprint import Footprint
from apple.planners.costmap.inflation_layer import MAX_SQUARED_DISTANCE, InflatedGrid
from apple.planners.costmap.local_costmap import LocalCostmap, inflate_local_costmap
from apple.planners.costmap.settings import INSCRIBED, LETHAL
from apple.planners.kernel_interface import COMMAND, GOAL, ControllerInput
from apple.planners.navfn import PLAN_INFO, PotentialField, find_plan
from apple.planners.stacks.move_base.costmap_layouts import create_configured_layout
from apple.planners.stacks.move_base.settings import MoveBase
from apple.runtime.checks import BoolArray, FloatArray

_PARAMETERS = create_record_type(settings_classes=[PlannerSettings])
_NO_LETHAL_CELLS = np.zeros((0, 2), np.int16)


@entry_kernel
def _find_command(controller: Any, controller_input: ControllerInput, command: Record) -> bool:
    return find_best_command(controller, 0, controller_input, command)


@entry_kernel
def _find_plan(*arguments: Any) -> bool:
    return find_plan(*arguments)


@entry_kernel
def _inflate_costmap(costmap: LocalCostmap) -> None:
    inflate_local_costmap(costmap)


@attrs.frozen
class Decision:
    """The controller's result, and its memory afterwards."""

    is_valid: bool
    v: float
    w: float
    memory: dict[str, float]


class Replay:
    """Runs the inflation layer, navfn and TrajectoryPlannerROS one call at a time.

    Grids are uint8, indexed ``[y, x]``, and as large as the configured costmaps. Points are in
    metres.
    """

    def __init__(self, settings: MoveBase) -> None:
        self.settings = settings
        self._local_layout = create_configured_layout(settings, "local")
        self._global_layout = create_configured_layout(settings, "global")
        self._footprint = Footprint.build(
            settings.padded_footprint,
            settings.inscribed_radius,
            settings.longest_edge(settings.global_resolution),
            self._local_layout,
        )
        self._grid = InflatedGrid.build([self._local_layout])
        self._field = PotentialField.build([self._global_layout])
        backend = PlannerSettings().create_backend(settings, np.zeros(1, _PARAMETERS))
        self._controller = backend.create_buffers(self._local_layout)

    def inflate_costmap(self, is_lethal: BoolArray, radius: float, scaling: float) -> Array:
        """Return the local costmap for these lethal cells."""
        metadata = _copy_metadata(self._local_layout, is_lethal, np.zeros(2))
        lethal_cells = np.ascontiguousarray(np.argwhere(is_lethal)[:, ::-1], np.int16)
        metadata["lethal_count"] = len(lethal_cells)
        metadata["inflation_radius"] = radius
        metadata["cost_scaling_factor"] = scaling
        _inflate_costmap(LocalCostmap(metadata, lethal_cells, self._footprint, self._grid))
        costs = self._grid.costs[self._grid.squared_distances].reshape(-1, metadata["stride"])
        return costs[: metadata["height"], : metadata["width"]]

    def find_plan(
        self,
        costs: Array,
        origin: FloatArray,
        start: FloatArray,
        goal: FloatArray,
        detour_cost: float = 0.0,
    ) -> FloatArray | None:
        """Return navfn's path, or ``None``. ``detour_cost`` sizes the search, as in a replan."""
        metadata = _copy_metadata(self._global_layout, costs, origin)
        plan = np.zeros((metadata["max_path_points"] + 1, 2))
        plan_info = create_record(PLAN_INFO, detour_cost=detour_cost)
        pose = create_record(POSE, x=start[0], y=start[1])
        goal_pose = create_record(GOAL, x=goal[0], y=goal[1])
        grid = _create_grid(costs)
        has_plan = _find_plan(grid, metadata, pose, goal_pose, self._field, plan, plan_info)
        return plan[: plan_info["end"]] if has_plan else None

    def find_command(
        self,
        costs: Array,
        origin: FloatArray,
        plan: FloatArray,
        odometry: FloatArray,
        parameters: PlannerSettings,
        memory: Mapping[str, float] | None = None,
    ) -> Decision:
        """Return the controller's decision for ``odometry``: x, y, yaw, speed and turn rate."""
        controller = self._controller
        controller.parameters[0] = create_record(_PARAMETERS, parameters)
        controller.memory[0] = create_record(controller.memory.dtype, **(memory or {}))
        metadata = _copy_metadata(self._local_layout, costs, origin)
        controller_input = ControllerInput(
            np.array([tuple(odometry)], POSE)[0],
            np.ascontiguousarray(plan, float),
            create_record(GOAL),
            LocalCostmap(metadata, _NO_LETHAL_CELLS, self._footprint, _create_grid(costs)),
        )
        command = create_record(COMMAND)
        is_valid = len(plan) > 0 and _find_command(controller, controller_input, command)
        new_memory = zip(controller.memory.dtype.names, controller.memory[0].item(), strict=True)
        return Decision(is_valid, command["vx"], command["wz"], dict(new_memory))


def _copy_metadata(layout: Record, grid: Array, origin: FloatArray) -> Record:
    expected_shape = layout["height"], layout["width"]
    if grid.shape != expected_shape:
        raise ValueError(f"The grid must have shape {expected_shape}, not {grid.shape}.")
    metadata = layout.copy()
    metadata["origin_x"], metadata["origin_y"] = origin
    return metadata


def _create_grid(costs: Array) -> InflatedGrid:
    """Return a grid with these costs. Its distances only rank them, so all outlines are checked."""
    grid = InflatedGrid.build([])
    height, width = costs.shape
    grid.costs[:LETHAL] = LETHAL - np.arange(LETHAL)
    grid.safe_squared_distances[:] = MAX_SQUARED_DISTANCE + 1
    grid.info["inscribed_squared_distance"] = LETHAL - INSCRIBED
    grid.info["dirty_box"] = 0, 0, width - 1, height - 1
    ranks = LETHAL - np.pad(costs.astype(np.uint16), ((0, 0), (0, -width % 64)))
    return grid._replace(squared_distances=ranks.ravel())
